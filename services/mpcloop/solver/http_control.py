"""`solve` and `step` over HTTP."""

import asyncio
import binascii
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import numpy as np
from pydantic_core import to_json

from mpcloop.problem import InputError
from mpcloop.solver.dispatch import Dispatcher
from mpcloop.solver.http_bodies import read_solve, read_step
from mpcloop.solver.settings import Tokens
from mpcloop_client import errors
from mpcloop_client.messages import DETAILS, Reply, Solution

STATUSES: dict[type, int] = {
    errors.Denied: 401,
    errors.UnknownProblem: 404,
    errors.InterfaceChanged: 409,
    errors.Overloaded: 429,
    errors.Unavailable: 503,
}


class HttpControl:
    def __init__(self, dispatcher: Dispatcher, tokens: Tokens) -> None:
        self._service, self._tokens = dispatcher.service, tokens
        # How each is read, tried at once, dispatched in full, and shown.
        self._routes: dict[str, tuple[Callable, Callable, Callable, Callable]] = {
            "solve": (read_solve, dispatcher.solve_at_once, dispatcher.solve, self._solved),
            "step": (read_step, dispatcher.step_at_once, dispatcher.step, self._stepped),
        }

    async def answer(
        self, route: str, name: str, group: str, body: bytes, authorization: str | None
    ) -> tuple[int, bytes]:
        """Return the HTTP status and the JSON for a call of `solve` or `step`."""
        read, _, dispatch, show = self._routes[route]
        try:
            self._tokens.admit(authorization)
            self._service.served(name)
            outcome = dispatch(read(name, group, body))
            result, finish = (
                await asyncio.wrap_future(outcome) if isinstance(outcome, Future) else outcome
            )
        except (InputError, errors.ClientError) as error:
            self._service.count_failure(error, name)
            if isinstance(error, InputError):
                return 422, to_json({"detail": str(error), "field": error.field})
            return STATUSES[type(error)], to_json({"detail": str(error)})
        asyncio.get_running_loop().call_soon(finish)  # by then the reply has been written
        return 200, _json(show(name, result))

    def at_once(
        self, route: str, name: str, authorization: str, body: bytearray
    ) -> tuple[bytes, Callable[[], None]] | None:
        """Return a call's JSON and bookkeeping, or None to leave it and its faults to `answer`."""
        read, at_once, _, show = self._routes[route]
        try:
            self._tokens.admit(authorization)
            answer = at_once(read(name, "default", body))
            return answer and (_json(show(name, answer[0])), answer[1])
        except Exception:
            return None

    def _solved(self, name: str, solution: Solution) -> dict[str, Any]:
        return {"ok": solution.ok, "iterations": solution.iterations} | self._common(name, solution)

    def _stepped(self, name: str, reply: Reply) -> dict[str, Any]:
        found = self._common(name, reply)
        if len(reply.estimate):
            states = self._service.served(name).schema.states
            found |= {"estimate": states.named(reply.estimate), "estimated": reply.estimated}
        return found | {
            "source": reply.source,
            "violated": reply.violated,
            "plan": reply.plan.tolist(),
            "memory": binascii.b2a_base64(reply.memory, newline=False).decode() or None,
            "episode": reply.episode,
            "number": reply.number,
            "flushed": reply.flushed,
        }

    def _common(self, name: str, answer: Reply | Solution) -> dict[str, Any]:
        actions = self._service.served(name).schema.actions
        found = {
            "action": answer.action.tolist(),
            "named_action": actions.named(answer.action) if len(answer.action) else {},
            "status": answer.status,
            "fallback": answer.fallback,
            "theta_version": answer.theta_version,
            "value": answer.value,
        }
        if answer.asked:
            found |= {k: v for k in DETAILS if (v := getattr(answer, k)) is not None}
        return found


def _json(answer: dict[str, Any]) -> bytes:
    return to_json(answer, inf_nan_mode="null", fallback=_plain)


def _plain(value: np.ndarray | np.generic) -> Any:
    return value.tolist()
