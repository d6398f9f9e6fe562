"""The control stream's messages."""

import numpy as np

from mpcloop_client import mpcloop_pb2 as pb
from mpcloop_client.messages import NOTHING, ControlRequest, Reply, Step
from mpcloop_client.wire.arrays import decode_details, parse, read, write, write_details


def encode_control(request: ControlRequest) -> bytes:
    # Every field that is touched costs time, so here and below the rare ones are skipped.
    message = pb.ControlRequest(
        problem=request.problem,
        group=request.group,
        plant=request.plant,
        memory=request.memory,
        deadline=request.deadline,
        explore=bool(request.explore),
        interface=request.interface,
    )
    if request.step:
        _write_step(request.step, message.step)
    if request.constants is not None:
        write(request.constants, message.constants)
    if request.gradients or request.trajectories or request.flush or request.dropped:
        message.gradients, message.trajectories = (
            bool(request.gradients),
            bool(request.trajectories),
        )
        message.flush, message.dropped = request.flush, request.dropped
    for step in request.resent:
        _write_step(step, message.resent.add())
    return message.SerializeToString()


def decode_control(data: bytes) -> ControlRequest:
    message = parse(pb.ControlRequest, data)
    has = message.HasField
    return ControlRequest(
        message.problem,
        message.group or "default",
        message.plant,
        read(message.constants, "constants") if has("constants") else None,
        _read_step(message.step) if has("step") else None,
        message.memory,
        message.deadline if has("deadline") else None,
        message.explore or not has("explore"),
        message.gradients,
        message.trajectories,
        [_read_step(step) for step in resent] if (resent := message.resent) else (),
        message.dropped,
        message.flush,
        message.interface,
    )


def _write_step(step: Step, message: pb.Step) -> None:
    message.episode, message.number = step.episode, step.number
    if step.cost is not None:
        message.cost = step.cost
    if step.time is not None:
        message.time = step.time
    for name in ("state", "measurement", "forecast", "applied", "action"):
        if (values := getattr(step, name)) is not None:
            write(values, getattr(message, name))
    if step.end or step.source:
        message.end = step.end  # type: ignore[assignment]
        message.source, message.theta_version = step.source, step.theta_version


def _read_step(message: pb.Step) -> Step:
    has = message.HasField
    return Step(
        read(message.state, "state") if has("state") else None,
        read(message.forecast, "forecast") if has("forecast") else None,
        message.cost if has("cost") else None,
        read(message.applied, "applied") if has("applied") else None,
        message.end,
        message.episode,
        message.number,
        message.time if has("time") else None,
        read(message.action, "action") if has("action") else None,
        message.source,
        message.theta_version,
        read(message.measurement, "measurement") if has("measurement") else None,
    )


def encode_reply(reply: Reply) -> bytes:
    message = pb.ControlReply(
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
    )
    write_details(reply, message)
    if len(reply.estimate):
        message.estimate[:], message.estimated = reply.estimate.tolist(), reply.estimated
    return message.SerializeToString()


def decode_reply(data: bytes) -> Reply:
    message = pb.ControlReply.FromString(data)
    action = np.array(message.action[:], float)
    return Reply(
        action,
        message.status,
        message.fallback,
        message.source,
        message.violated[:],
        message.theta_version,
        message.value,
        np.array(message.plan[:], float).reshape(-1, len(action) or 1),
        message.memory,
        message.episode,
        message.number,
        message.stored,
        message.flushed,
        message.interface,
        np.array(message.estimate[:]) if message.estimate else NOTHING,
        message.estimated,
    ).having(decode_details(message))
