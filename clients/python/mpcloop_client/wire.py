"""Messages to and from protobuf. The client uses one direction of each, the service the other."""

import math
from dataclasses import fields
from typing import Any

import numpy as np

from mpcloop_client import mpcloop_pb2 as pb
from mpcloop_client.errors import InvalidInput
from mpcloop_client.messages import (
    Array,
    ControlRequest,
    Description,
    Details,
    Reply,
    Solution,
    SolveRequest,
    Step,
    Values,
)

DOUBLES = np.dtype("<f8")
DETAILS = tuple(field.name for field in fields(Details))
SOLVE_INPUTS = ("state", "forecast", "theta", "action", "previous_action", "constants")
LAYOUTS = ("states", "actions", "forecasts", "constants", "learnables")


def pack(values: Values) -> pb.Array | None:
    if values is None:
        return None
    if isinstance(values, dict):
        return pb.Array(named={name: _packed(part) for name, part in values.items()})
    return _packed(values)


def _packed(array: Array) -> pb.Array:
    data = array.astype(DOUBLES, copy=False).tobytes()
    return pb.Array(packed=data, shape=array.shape) if array.ndim > 1 else pb.Array(packed=data)


def _listed(array: Any) -> pb.Array:
    """For replies, since any language and grpcurl can read a list."""
    array = np.asarray(array, float)
    return pb.Array(values=array.ravel().tolist(), shape=array.shape)


def unpack(message: Any, field: str) -> Values:
    if not message.HasField(field):
        return None
    array = getattr(message, field)
    if not array.named:
        return _numbers(array, field)
    if array.packed or array.values:
        raise InvalidInput(f"{field}: has both numbers and names")
    return {name: _numbers(part, f"{field}.{name:.60}") for name, part in array.named.items()}


def _numbers(array: pb.Array, field: str) -> Array:
    data, shape = array.packed, array.shape
    if len(data) % 8 or (data and array.values):
        raise InvalidInput(f"{field}: expected either `values` or whole `packed` doubles")
    # The copy is writable and aligned, as compiled code expects.
    flat = np.frombuffer(data, DOUBLES).astype(float) if data else np.array(array.values, float)
    if not shape:
        return flat
    if len(shape) > 5 or math.prod(shape) != flat.size or max(shape) > 2**24:
        raise InvalidInput(f"{field}: {flat.size} numbers do not fill the shape {shape[:6]}")
    return flat.reshape(shape[:])


def encode_control(request: ControlRequest) -> bytes:
    return pb.ControlRequest(
        problem=request.problem,
        group=request.group,
        plant=request.plant,
        constants=pack(request.constants),
        step=request.step and _encode_step(request.step),
        memory=request.memory,
        deadline=request.deadline,
        explore=bool(request.explore),
        gradients=bool(request.gradients),
        trajectories=bool(request.trajectories),
        resent=[_encode_step(step) for step in request.resent],
        dropped=request.dropped,
        flush=request.flush,
        interface=request.interface,
    ).SerializeToString()


def decode_control(message: pb.ControlRequest) -> ControlRequest:
    return ControlRequest(
        message.problem,
        message.group or "default",
        message.plant,
        unpack(message, "constants"),
        _decode_step(message.step) if message.HasField("step") else None,
        message.memory,
        _optional(message, "deadline"),
        message.explore or not message.HasField("explore"),
        message.gradients,
        message.trajectories,
        [_decode_step(step) for step in message.resent],
        message.dropped,
        message.flush,
        message.interface,
    )


def _encode_step(step: Step) -> pb.Step:
    return pb.Step(
        state=pack(step.state),
        forecast=pack(step.forecast),
        cost=step.cost,
        applied=pack(step.applied),
        end=step.end,  # type: ignore[arg-type]
        episode=step.episode,
        number=step.number,
        time=step.time,
        action=pack(step.action),
        source=step.source,
        theta_version=step.theta_version,
    )


def _decode_step(step: pb.Step) -> Step:
    return Step(
        unpack(step, "state"),
        unpack(step, "forecast"),
        _optional(step, "cost"),
        unpack(step, "applied"),
        step.end,
        step.episode,
        step.number,
        _optional(step, "time"),
        unpack(step, "action"),
        step.source,
        step.theta_version,
    )


def encode_reply(reply: Reply) -> pb.ControlReply:
    return pb.ControlReply(
        action=reply.action.tolist(),
        status=reply.status,
        fallback=reply.fallback,
        source=reply.source,
        violated=reply.violated,
        theta_version=reply.theta_version,
        value=reply.value,
        plan=reply.plan.ravel().tolist(),
        memory=reply.memory,
        episode=reply.episode,
        number=reply.number,
        stored=reply.stored,
        flushed=reply.flushed,
        interface=reply.interface,
        details=_encode_details(reply, _listed),
    )


def decode_reply(data: bytes) -> Reply:
    message = pb.ControlReply.FromString(data)
    action = np.array(message.action, float)
    return Reply(
        action,
        message.status,
        message.fallback,
        message.source,
        message.violated[:],
        message.theta_version,
        message.value,
        np.array(message.plan, float).reshape(-1, len(action) or 1),
        message.memory,
        message.episode,
        message.number,
        message.stored,
        message.flushed,
        message.interface,
        **_decode_details(message),
    )


def encode_solve(request: SolveRequest) -> pb.SolveRequest:
    arrays = {name: pack(getattr(request, name)) for name in SOLVE_INPUTS}
    return pb.SolveRequest(**{f.name: getattr(request, f.name) for f in fields(request)} | arrays)


def decode_solve(message: pb.SolveRequest) -> SolveRequest:
    return SolveRequest(
        message.problem,
        message.group or "default",
        **{name: unpack(message, name) for name in SOLVE_INPUTS},
        gradients=message.gradients,
        trajectories=message.trajectories,
        deadline=_optional(message, "deadline"),
    )


def encode_solution(solution: Solution) -> pb.SolveReply:
    return pb.SolveReply(
        status=solution.status,
        fallback=solution.fallback,
        theta_version=solution.theta_version,
        action=solution.action.tolist(),
        value=solution.value,
        iterations=solution.iterations,
        details=_encode_details(solution, _listed),
    )


def decode_solution(message: pb.SolveReply) -> Solution:
    plain = (message.status, message.fallback, message.theta_version, message.value)
    action = np.array(message.action, float)
    return Solution(action, *plain, message.iterations, **_decode_details(message))


def encode_batch(solution: Solution) -> pb.SolveBatchReply:
    return pb.SolveBatchReply(
        status=solution.status.tolist(),
        fallback=solution.fallback.tolist(),
        theta_version=solution.theta_version,
        action=_packed(solution.action),
        value=_packed(solution.value),
        iterations=solution.iterations.tolist(),
        details=_encode_details(solution, _packed),
    )


def decode_batch(message: pb.SolveBatchReply) -> Solution:
    return Solution(
        unpack(message, "action"),
        np.array(message.status[:]),
        np.array(message.fallback, bool),
        message.theta_version,
        unpack(message, "value"),
        np.array(message.iterations, int),
        **_decode_details(message),
    )


def encode_description(problem: Description) -> pb.Problem:
    layouts = {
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
    return _optional(message, name) if name == "dt" else getattr(message, name)


def _encode_details(details: Details, encode: Any) -> pb.Details | None:
    if not details.asked:
        return None
    given = {name: getattr(details, name) for name in DETAILS}
    return pb.Details(**{name: encode(a) for name, a in given.items() if a is not None})


def _decode_details(message: Any) -> dict[str, Any]:
    if not message.HasField("details"):
        return {}
    found = {name: unpack(message.details, name) for name in DETAILS}
    if (degenerate := found["degenerate"]) is not None:
        batch = isinstance(message, pb.SolveBatchReply)
        found["degenerate"] = degenerate != 0 if batch else bool(degenerate.any())
    return found


def _optional(message: Any, field: str) -> float | None:
    return getattr(message, field) if message.HasField(field) else None
