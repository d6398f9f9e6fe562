"""The client for asyncio: the same calls, awaited. Its plants need no threads."""

import asyncio
import functools
from collections.abc import Awaitable, Callable
from typing import Any, Concatenate, Self

from mpcloop_client import client
from mpcloop_client.blocking import P, R
from mpcloop_client.messages import Values
from mpcloop_client.pipes import AsyncioPipe
from mpcloop_client.plant import AsyncPlant as Plant

__all__ = ["Client", "Plant", "connect"]

LINGER = 0.05  # seconds; gRPC logs errors if the loop ends before its cancelled calls report back


def connect(*args: Any, **kwargs: Any) -> "Client":
    """See `mpcloop_client.connect`."""
    return Client(client.connect(*args, **kwargs))


def _on_a_thread(
    method: Callable[Concatenate[Any, P], R],
) -> Callable[Concatenate[Any, P], Awaitable[R]]:
    @functools.wraps(method)
    async def call(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> R:
        return await asyncio.to_thread(method, self._inner, *args, **kwargs)

    return call


class Client:
    def __init__(self, inner: client.Client) -> None:
        self._inner = inner
        self._plants: list[Plant] = []

    problems = _on_a_thread(client.Client.problems)
    describe = _on_a_thread(client.Client.describe)
    solve = _on_a_thread(client.Client.solve)
    solve_batch = _on_a_thread(client.Client.solve_batch)

    async def plant(
        self,
        problem: str,
        id: str,
        group: str = "default",
        constants: Values = None,
        explore: bool = True,
        deadline: float = client.DEADLINE,
    ) -> Plant:
        """Connect a plant. It keeps its stream until it, or this client, is closed."""
        session = self._inner._session(AsyncioPipe, problem, id, group, constants)
        plant = await Plant(session, explore, deadline).connect()
        self._plants = [other for other in self._plants if not other.closed] + [plant]
        return plant

    async def close(self) -> None:
        await asyncio.gather(*(plant.close() for plant in self._plants))
        self._inner.close()
        await asyncio.sleep(LINGER)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
