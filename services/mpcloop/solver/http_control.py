"""`solve` and `step` over HTTP."""

import asyncio
import binascii
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import numpy as np
from pydantic import ValidationError
from pydantic_core import to_json

from mpcloop.problem import InputError
from mpcloop.solver.dispatch import Dispatcher
from mpcloop.solver.http_bodies import SolveBody, StepBody
from mpcloop.solver.settings import Tokens
from mpcloop_client import errors
from mpcloop_client.messages import (
    DETAILS,
    TERMINAL,
    TRUNCATED,
    ControlRequest,
    Reply,
    Solution,
    SolveRequest,
    Step,
)

ENDS = {None: 0, "truncated": TRUNCATED, "terminal": TERMINAL}
STATUSES: dict[type, int] = {
    errors.Denied: 401,
    errors.UnknownProblem: 404,
    errors.InterfaceChanged: 409,
    errors.Overloaded: 429,
    errors.Unavailable: 503,
}


class HttpControl:
    def __init__(self, dispatcher: Dispatcher, tokens: Tokens) -> None:
        self._dispatcher, self._service, self._tokens = dispatcher, dispatcher.service, tokens

    async def answer(
        self, route: str, name: str, group: str, body: bytes, authorization: str | None
    ) -> tuple[int, bytes]:
        """Return the HTTP status and the JSON for a call of `solve` or `step`."""
        try:
            self._tokens.admit(authorization)
            self._service.served(name)
            answer = await (self._step if route == "step" else self._solve)(name, group, body)
            return 200, _json(answer)
        except (InputError, ValidationError) as error:
            self._service.count("invalid", name)
            fault = error if isinstance(error, InputError) else _first_fault(error)
            return 422, to_json({"detail": str(fault), "field": fault.field})
        except errors.ClientError as error:
            if isinstance(error, errors.Overloaded):
                self._service.count("refused", name)
            return STATUSES[type(error)], to_json({"detail": str(error)})

    def step_at_once(
        self, name: str, authorization: str, body: bytearray
    ) -> tuple[bytes, Callable[[], None]] | None:
        """Return a step's JSON and bookkeeping, or None to leave it and its faults to `answer`."""
        try:
            self._tokens.admit(authorization)
            answer = self._dispatcher.at_once(_control_request(name, "default", body))
            return answer and (_json(self._stepped(name, answer[0])), answer[1])
        except Exception:
            return None

    async def _solve(self, name: str, group: str, raw: bytes) -> dict[str, Any]:
        body = SolveBody.model_validate_json(raw)
        body.group = body.group or group
        request = SolveRequest(name, **dict(body))
        solution = await asyncio.wrap_future(
            self._dispatcher.solves.submit(self._service.solve, request)
        )
        return {"ok": solution.ok, "iterations": solution.iterations} | self._common(name, solution)

    async def _step(self, name: str, group: str, raw: bytes) -> dict[str, Any]:
        outcome = self._dispatcher.step(_control_request(name, group, raw))
        reply, finish = (
            await asyncio.wrap_future(outcome) if isinstance(outcome, Future) else outcome
        )
        asyncio.get_running_loop().call_soon(finish)  # by then the reply has been written
        return self._stepped(name, reply)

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


def _control_request(name: str, group: str, raw: bytes | bytearray) -> ControlRequest:
    body = StepBody.model_validate_json(raw)
    try:
        memory = binascii.a2b_base64(body.memory or "", strict_mode=True)
    except ValueError:
        raise InputError("memory", "is not as a reply gave it") from None
    place = (ENDS[body.end], body.episode, body.number, body.time)
    return ControlRequest(
        name,
        body.group or group,
        body.plant,
        body.constants,
        Step(
            body.state, body.forecast, body.cost, body.applied, *place, measurement=body.measurement
        ),
        memory,
        body.deadline,
        body.explore,
        body.gradients,
        body.trajectories,
        flush=body.flush,
    )


def _first_fault(error: ValidationError) -> InputError:
    # An unknown name is the likely reason why a required one is missing.
    fault = min(error.errors(include_input=False), key=lambda e: e["type"] != "extra_forbidden")
    reason = "unknown field" if fault["type"] == "extra_forbidden" else fault["msg"]
    return InputError(str(fault["loc"][0])[:60] if fault["loc"] else "body", reason)


def _json(answer: dict[str, Any]) -> bytes:
    return to_json(answer, inf_nan_mode="null", fallback=_plain)


def _plain(value: np.ndarray | np.generic) -> Any:
    return value.tolist()
