"""A connection to one or more replicas of the solver service."""

import itertools
import os
import time
import weakref
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Self

import grpc

from mpcloop_client import mpcloop_pb2 as pb
from mpcloop_client.blocking import complete
from mpcloop_client.endpoint import Endpoint
from mpcloop_client.errors import Late, Unavailable, translate
from mpcloop_client.link import Backoff, RemoteLink
from mpcloop_client.messages import Description, Solution, SolveRequest, Values
from mpcloop_client.mpcloop_pb2_grpc import SolverStub
from mpcloop_client.pipes import BlockingPipe, Pipe
from mpcloop_client.plant import Plant
from mpcloop_client.session import Session
from mpcloop_client.wire import calls

DEADLINE = 1.0
LONGEST_CALL = 65.0  # a little over the service's own limit on a deadline


def connect(
    address: str | Sequence[str] = "localhost:50051",
    token: str | None = None,
    tls: bool | str | PathLike = False,
    timeout: float = 5.0,
) -> "Client":
    """Return a client of the replicas at HOST:PORT, or at several such addresses.

    `tls` is True to trust the usual authorities, or the PEM file of the one to trust. `timeout` is
    how long `plant`, `describe` and the solves keep trying to reach a replica.
    """
    addresses = address.split(",") if isinstance(address, str) else list(address)
    if not addresses or any(a.startswith(("http://", "https://")) for a in addresses):
        raise ValueError(f"address: expected the gRPC port as HOST:PORT, got {address!r}")
    if token and not (token.isascii() and token.isprintable()):  # gRPC's own error names nothing
        raise ValueError("token: expected printable ASCII characters, with no line break")
    credentials = None
    if tls:
        credentials = grpc.ssl_channel_credentials(None if tls is True else Path(tls).read_bytes())
    return Client([Endpoint(a.strip(), credentials, token) for a in addresses], timeout)


class Client:
    """Threads may share one. Each plant has its own connection, so that replicas share the load."""

    def __init__(self, endpoints: Sequence[Endpoint], timeout: float) -> None:
        self._endpoints, self._timeout = endpoints, timeout
        self._turns = itertools.count()
        self._plants: weakref.WeakSet[Plant] = weakref.WeakSet()
        self._open(0)

    def plant(
        self,
        problem: str,
        id: str,
        group: str = "default",
        constants: Values = None,
        explore: bool = True,
        deadline: float = DEADLINE,
    ) -> Plant:
        """Connect a plant. It waits `deadline` seconds for an action, then plays its last plan."""
        session = self._session(BlockingPipe, problem, id, group, constants)
        plant = Plant(session, explore, deadline)
        self._plants.add(plant)
        # Like a file, it closes when it is dropped, or when Python exits.
        weakref.finalize(plant, _close, session, os.getpid())
        return plant

    def problems(self) -> list[str]:
        """Return the names of the problems that are served."""
        return [problem.name for problem in self._call("Describe", pb.DescribeRequest()).problems]

    def describe(self, problem: str, group: str = "default") -> Description:
        """Return a problem's names, shapes and bounds, and the θ in force for a group."""
        reply = self._call("Describe", pb.DescribeRequest(problem=problem, group=group))
        return calls.decode_description(reply.problems[0])

    def solve(
        self, problem: str, state: Values, *, trajectories: bool = True, **inputs: Any
    ) -> Solution:
        """Solve once, with no exploration and no logging.

        `inputs` are `group`, and as for `Solver.solve`: forecast, theta, action, previous_action,
        constants, gradients and deadline.
        """
        request = _solve_request(problem, state, trajectories=trajectories, **inputs)
        return calls.decode_solution(self._call("Solve", request))

    def solve_batch(self, problem: str, states: Values, **inputs: Any) -> Solution:
        """Like `solve`, for each row of `states`. Trajectories come only if they are asked for."""
        request = _solve_request(problem, states, **inputs)
        return calls.decode_batch(self._call("SolveBatch", request))

    def close(self) -> None:
        """Close every plant of this client, and hang up."""
        for plant in list(self._plants):
            plant.close()
        self._current[1].close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _session(
        self, kind: type[Pipe], problem: str, id: str, group: str, constants: Values
    ) -> Session:
        link = RemoteLink(kind, self._endpoints, next(self._turns))
        return Session(link, problem, id, group, constants, self._timeout)

    def _open(self, turn: int) -> None:
        channel = self._endpoints[turn % len(self._endpoints)].channel()
        self._current = turn, channel, SolverStub(channel)

    def _call(self, method: str, request: Any) -> Any:
        due, backoff = time.monotonic() + self._timeout, Backoff()
        limit = self._timeout if method == "Describe" else LONGEST_CALL
        while True:
            turn, _, stub = self._current
            endpoint = self._endpoints[turn % len(self._endpoints)]
            try:
                return getattr(stub, method)(request, timeout=limit, metadata=endpoint.metadata)
            except grpc.RpcError as failure:
                error = translate(failure.code(), failure.details(), endpoint.address)
            if not isinstance(error, Unavailable):
                raise error
            self._open(turn + 1)
            backoff.fail()
            if isinstance(error, Late) or backoff.until > due:
                raise error
            time.sleep(backoff.left)


def _close(session: Session, owner: int) -> None:
    if os.getpid() == owner:  # a forked child leaves its parent's stream alone
        complete(session.close())


def _solve_request(problem: str, state: Values, **inputs: Any) -> pb.SolveRequest:
    return calls.encode_solve(
        SolveRequest(problem, inputs.pop("group", "default"), state, **inputs)
    )
