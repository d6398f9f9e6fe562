"""The client of mpcloop's solver service. `mpcloop_client.aio` is the same for asyncio."""

from mpcloop_client.client import Client, connect
from mpcloop_client.errors import (
    ClientError,
    Denied,
    InterfaceChanged,
    InvalidInput,
    Overloaded,
    Unavailable,
    UnknownProblem,
)
from mpcloop_client.messages import Description, Reply, Solution
from mpcloop_client.plant import Plant

__all__ = [
    "Client",
    "ClientError",
    "Denied",
    "Description",
    "InterfaceChanged",
    "InvalidInput",
    "Overloaded",
    "Plant",
    "Reply",
    "Solution",
    "Unavailable",
    "UnknownProblem",
    "connect",
]
