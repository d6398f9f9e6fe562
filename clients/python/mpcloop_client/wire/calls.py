"""The messages of Describe, Solve and SolveBatch."""

from dataclasses import fields
from typing import Any

import numpy as np

from mpcloop_client import mpcloop_pb2 as pb
from mpcloop_client.messages import Description, Solution, SolveRequest, snapshot
from mpcloop_client.wire.arrays import decode_details, read, write, write_details

SOLVE_INPUTS = ("state", "forecast", "theta", "action", "previous_action", "constants")
LAYOUTS = ("states", "actions", "forecasts", "constants", "measurements", "learnables")


def encode_solve(request: SolveRequest) -> pb.SolveRequest:
    message = pb.SolveRequest(
        problem=request.problem,
        group=request.group,
        gradients=request.gradients,
        trajectories=request.trajectories,
        deadline=request.deadline,
    )
    for name in SOLVE_INPUTS:
        if (values := getattr(request, name)) is not None:
            write(snapshot(values, name), getattr(message, name))
    return message


def decode_solve(message: pb.SolveRequest) -> SolveRequest:
    request = SolveRequest("", "default", None)
    for field, value in message.ListFields():
        name = field.name
        setattr(request, name, read(value, name) if name in SOLVE_INPUTS else value)
    return request


def encode_solution(solution: Solution) -> pb.SolveReply:
    message = pb.SolveReply(
        status=solution.status,
        fallback=solution.fallback,
        theta_version=solution.theta_version,
        action=solution.action.tolist(),
        value=solution.value,
        iterations=solution.iterations,
    )
    write_details(solution, message)
    return message


def decode_solution(message: pb.SolveReply) -> Solution:
    plain = (message.status, message.fallback, message.theta_version, message.value)
    action = np.array(message.action[:], float)
    return Solution(action, *plain, message.iterations).having(decode_details(message))


def encode_batch(solution: Solution) -> pb.SolveBatchReply:
    message = pb.SolveBatchReply(
        status=solution.status.tolist(),
        fallback=solution.fallback.tolist(),
        theta_version=solution.theta_version,
        iterations=solution.iterations.tolist(),
    )
    write(solution.action, message.action)
    write(solution.value, message.value)
    write_details(solution, message, write)
    return message


def decode_batch(message: pb.SolveBatchReply) -> Solution:
    return Solution(
        read(message.action, "action"),
        np.array(message.status[:]),
        np.array(message.fallback, bool),
        message.theta_version,
        read(message.value, "value"),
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
    return None if name == "dt" and not message.HasField(name) else getattr(message, name)
