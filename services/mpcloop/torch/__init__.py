"""The MPC as a layer of a torch model, and a torch network as a term of the MPC."""

from mpcloop.torch.layer import MPCLayer, Output
from mpcloop.torch.network import Network

__all__ = ["MPCLayer", "Network", "Output"]
