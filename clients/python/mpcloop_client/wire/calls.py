"""The messages of Describe, Solve and SolveBatch."""

from dataclasses import fields
from typing import Any

import numpy as np

from mpcloop_client import mpcloop_pb2 as pb
from mpcloop_client.messages import Description, Solution, SolveRequest
from mpcloop_client.wire.arrays import (
    decode_details,
    encode_details,
    listed,
    optional,
    packed,
    unpack,
)

SOLVE_INPUTS = ("state", "forecast", "theta", "action", "previous_action", "constants")
LAYOUTS = ("states", "actions", "forecasts", "constants", "measurements", "learnables")


def encode_solve(request: SolveRequest) -> pb.SolveRequest:
    arrays: dict[str, Any] = {name: packed(getattr(request, name)) for name in SOLVE_INPUTS}
    return pb.SolveRequest(**{f.name: getattr(request, f.name) for f in fields(request)} | arrays)


def decode_solve(message: pb.SolveRequest) -> SolveRequest:
    return SolveRequest(
        message.problem,
        message.group or "default",
        **{name: unpack(message, name) for name in SOLVE_INPUTS},
        gradients=message.gradients,
        trajectories=message.trajectories,
        deadline=optional(message, "deadline"),
    )


def encode_solution(solution: Solution) -> pb.SolveReply:
    return pb.SolveReply(
        status=solution.status,
        fallback=solution.fallback,
        theta_version=solution.theta_version,
        action=solution.action.tolist(),
        value=solution.value,
        iterations=solution.iterations,
        details=encode_details(solution, listed),
    )


def decode_solution(message: pb.SolveReply) -> Solution:
    plain = (message.status, message.fallback, message.theta_version, message.value)
    action = np.array(message.action, float)
    return Solution(action, *plain, message.iterations).having(decode_details(message))


def encode_batch(solution: Solution) -> pb.SolveBatchReply:
    return pb.SolveBatchReply(
        status=solution.status.tolist(),
        fallback=solution.fallback.tolist(),
        theta_version=solution.theta_version,
        action=packed(solution.action),
        value=packed(solution.value),
        iterations=solution.iterations.tolist(),
        details=encode_details(solution, packed),
    )


def decode_batch(message: pb.SolveBatchReply) -> Solution:
    return Solution(
        unpack(message, "action"),
        np.array(message.status[:]),
        np.array(message.fallback, bool),
        message.theta_version,
        unpack(message, "value"),
        np.array(message.iterations, int),
    ).having(decode_details(message))


def encode_description(problem: Description) -> pb.Problem:
    layouts: dict[str, Any] = {
        kind: [pb.Field(name=name, shape=shape) for name, shape in getattr(problem, kind).items()]
        for kind in LAYOUTS
    }
    return pb.Problem(**vars(problem) | layouts)


def decode_description(message: pb.Problem) -> Description:
    found = {field.name: _plain(message, field.name) for field in fields(Description)}
    return Description(**found)


def _plain(message: pb.Problem, name: str) -> Any:
    if name in LAYOUTS:
        return {field.name: tuple(field.shape) for field in getattr(message, name)}
    if name in ("action_lower", "action_upper", "theta"):
        return np.array(getattr(message, name), float)
    return optional(message, name) if name == "dt" else getattr(message, name)
