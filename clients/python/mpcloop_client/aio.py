"""The client for asyncio: the same calls, awaited.

    async with connect("localhost:50051") as client:
        plant = await client.plant("home", id="house-7")
        reply = await plant.step(state)

Each plant runs on a thread of its own, so its deadline holds however busy the event loop is.
"""

import asyncio
import functools
from collections.abc import Awaitable, Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from mpcloop_client import client, plant

P = ParamSpec("P")
R = TypeVar("R")


def _awaitable(
    method: Callable[Concatenate[Any, P], R],
) -> Callable[Concatenate[Any, P], Awaitable[R]]:
    @functools.wraps(method)
    async def call(self: "_Wrapper", /, *args: P.args, **kwargs: P.kwargs) -> R:
        work = functools.partial(method, self._inner, *args, **kwargs)
        return await asyncio.get_running_loop().run_in_executor(self._executor, work)

    return call


class _Wrapper:
    close: Any

    def __init__(self, inner: Any, executor: Executor | None = None) -> None:
        self._inner, self._executor = inner, executor

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class Plant(_Wrapper):
    step = _awaitable(plant.Plant.step)
    end = _awaitable(plant.Plant.end)
    close = _awaitable(plant.Plant.close)

    @property
    def id(self) -> str:
        return self._inner.id

    @property
    def dropped(self) -> int:
        return self._inner.dropped


class Client(_Wrapper):
    problems = _awaitable(client.Client.problems)
    describe = _awaitable(client.Client.describe)
    solve = _awaitable(client.Client.solve)
    solve_batch = _awaitable(client.Client.solve_batch)
    close = _awaitable(client.Client.close)
    _connect_plant = _awaitable(client.Client.plant)

    async def plant(self, *args: Any, **kwargs: Any) -> Plant:
        """See `mpcloop_client.Client.plant`."""
        return Plant(await self._connect_plant(*args, **kwargs), ThreadPoolExecutor(1))


def connect(*args: Any, **kwargs: Any) -> Client:
    """See `mpcloop_client.connect`."""
    return Client(client.connect(*args, **kwargs))
