"""The control stream's messages."""

import numpy as np

from mpcloop_client import mpcloop_pb2 as pb
from mpcloop_client.messages import ControlRequest, Reply, Step
from mpcloop_client.wire.arrays import (
    decode_details,
    encode_details,
    listed,
    optional,
    pack,
    unpack,
)


def encode_control(request: ControlRequest) -> bytes:
    return pb.ControlRequest(
        problem=request.problem,
        group=request.group,
        plant=request.plant,
        constants=pack(request.constants),
        step=_encode_step(request.step) if request.step else None,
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
        optional(message, "deadline"),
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
        optional(step, "cost"),
        unpack(step, "applied"),
        step.end,
        step.episode,
        step.number,
        optional(step, "time"),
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
        details=encode_details(reply, listed),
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
        **decode_details(message),
    )
