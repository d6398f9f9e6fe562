"""What all messages share: arrays, and the trajectories and gradients of any reply."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from google.protobuf.message import DecodeError, Message

from mpcloop_client import mpcloop_pb2 as pb
from mpcloop_client.errors import InvalidInput
from mpcloop_client.messages import DETAILS, Array, Details, Values

DOUBLES = np.dtype("<f8")
FEW = 48  # numbers: so many are quicker one by one than as a block
VALUES_TAG = b"\x0a"
M = TypeVar("M", bound=Message)


def parse(kind: type[M], request: bytes) -> M:
    try:
        return kind.FromString(request)
    except DecodeError as error:
        raise InvalidInput(f"request: {error}") from None


def write(values: Values, message: pb.Array) -> None:
    if isinstance(values, dict):
        message.SetInParent()
        for name, part in values.items():
            write(part, message.named[name])
    else:
        message.packed = values.astype(DOUBLES, copy=False).tobytes()
        if values.ndim > 1:
            message.shape.extend(values.shape)


def write_listed(array: Array, message: pb.Array) -> None:
    """For replies, since any language and grpcurl can read a list."""
    if array.size <= FEW:
        message.values.extend(array.ravel().tolist())
    else:  # on the wire, a list differs from packed doubles only by its tag
        write(array.ravel(), block := pb.Array())
        message.MergeFromString(VALUES_TAG + block.SerializeToString()[1:])
    message.shape.extend(array.shape)


def read(array: pb.Array, field: str) -> Values:
    if not array.named:
        return _numbers(array, field)
    if array.packed or array.values:
        raise InvalidInput(f"{field}: has both numbers and names")
    return {name: _numbers(part, f"{field}.{name:.60}") for name, part in array.named.items()}


def _numbers(array: pb.Array, field: str) -> Array:
    data, listed, shape = array.packed, array.values, array.shape[:]
    if len(data) % 8 or (data and listed):
        raise InvalidInput(f"{field}: expected either `values` or whole `packed` doubles")
    if data:  # a bytearray is writable and aligned, as compiled code expects
        flat = np.frombuffer(bytearray(data), DOUBLES)
    else:
        flat = np.array(listed if len(listed) > FEW else listed[:], float)
    if not shape:
        return flat
    try:
        return flat.reshape(shape)
    except ValueError:
        raise InvalidInput(f"{field}: {flat.size} numbers do not fit shape {shape[:6]}") from None


def write_details(details: Details, reply: Any, write_array: Callable = write_listed) -> None:
    if details.asked:
        for name in DETAILS:
            if (array := getattr(details, name)) is not None:
                write_array(np.asarray(array, float), getattr(reply.details, name))


def decode_details(message: Any) -> dict[str, Any]:
    if not message.HasField("details"):
        return {}
    parts = message.details.ListFields()
    found: dict[str, Any] = {part.name: _numbers(array, part.name) for part, array in parts}
    if (degenerate := found.get("degenerate")) is not None:
        batch = isinstance(message, pb.SolveBatchReply)
        found["degenerate"] = degenerate != 0 if batch else bool(degenerate.any())
    return found
