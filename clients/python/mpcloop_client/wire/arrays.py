"""Arrays, and the trajectories and gradients that any reply may carry."""

from typing import Any

import numpy as np

from mpcloop_client import mpcloop_pb2 as pb
from mpcloop_client.errors import InvalidInput
from mpcloop_client.messages import DETAILS, Array, Details, Values

DOUBLES = np.dtype("<f8")


def write(values: Values, message: pb.Array) -> None:
    if isinstance(values, dict):
        message.SetInParent()
        for name, part in values.items():
            write(part, message.named[name])
    else:
        message.packed = values.astype(DOUBLES, copy=False).tobytes()
        if values.ndim > 1:
            message.shape.extend(values.shape)


def packed(values: Values) -> pb.Array | None:
    if values is None:
        return None
    write(values, message := pb.Array())
    return message


def listed(array: Array) -> pb.Array:
    """For replies, since any language and grpcurl can read a list."""
    return pb.Array(values=array.ravel().tolist(), shape=array.shape)


def unpack(message: Any, field: str) -> Values:
    return read(getattr(message, field), field) if message.HasField(field) else None


def read(array: pb.Array, field: str) -> Values:
    if not array.named:
        return _numbers(array, field)
    if array.packed or array.values:
        raise InvalidInput(f"{field}: has both numbers and names")
    return {name: _numbers(part, f"{field}.{name:.60}") for name, part in array.named.items()}


def _numbers(array: pb.Array, field: str) -> Array:
    data, shape = array.packed, array.shape
    if len(data) % 8 or (data and array.values):
        raise InvalidInput(f"{field}: expected either `values` or whole `packed` doubles")
    # A bytearray is writable and aligned, as compiled code expects.
    flat = np.frombuffer(bytearray(data), DOUBLES) if data else np.array(array.values, float)
    if not shape:
        return flat
    try:
        return flat.reshape(shape[:])
    except ValueError:
        raise InvalidInput(f"{field}: {flat.size} numbers do not fit shape {shape[:6]}") from None


def encode_details(details: Details, encode: Any) -> pb.Details | None:
    if not details.asked:
        return None
    given = {name: getattr(details, name) for name in DETAILS}
    return pb.Details(
        **{name: encode(np.asarray(a, float)) for name, a in given.items() if a is not None}
    )


def decode_details(message: Any) -> dict[str, Any]:
    if not message.HasField("details"):
        return {}
    found = {name: unpack(message.details, name) for name in DETAILS}
    if (degenerate := found["degenerate"]) is not None:
        batch = isinstance(message, pb.SolveBatchReply)
        found["degenerate"] = degenerate != 0 if batch else bool(degenerate.any())
    return found


def optional(message: Any, field: str) -> float | None:
    return getattr(message, field) if message.HasField(field) else None
