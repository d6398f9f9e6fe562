"""The solver service: one core, which thin gRPC and HTTP adapters put on the network."""

from mpcloop.solver.service import Service

__all__ = ["Service"]
