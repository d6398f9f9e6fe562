"""A controller's memory as the bytes that a plant keeps between steps."""

import hashlib
import json
import struct

import numpy as np

from mpcloop.control import Decision, Memory
from mpcloop.problem import Array, InputError, Schema
from mpcloop_client.errors import InterfaceChanged

FORMAT = 1
HEADER = struct.Struct("<B16sQQ")  # format, interface, episode, step; then the plan's moves


class MemoryCodec:
    def __init__(self, schema: Schema) -> None:
        # Unlike the schema's hash this leaves out θ and the horizon, which no plant needs to know.
        facing = (schema.states, schema.actions, schema.forecasts, schema.constants)
        layout = [schema.name, schema.dt, *(list(fields.shapes.items()) for fields in facing)]
        self.interface = hashlib.sha256(json.dumps(layout).encode()).hexdigest()[:16]
        self._schema, self._tag = schema, self.interface.encode()

    def check_interface(self, interface: str) -> None:
        if interface != self.interface:
            raise InterfaceChanged(
                f"the states, actions, forecasts, constants or dt of {self._schema.name!r} have"
                " changed since this plant connected: check its inputs, and connect it again"
            )

    def encode(self, plan: Array, episode: int, number: int) -> bytes:
        header = HEADER.pack(FORMAT, self._tag, episode, number)
        return header + plan.astype("<f8", copy=False).tobytes()

    def place(self, data: bytes) -> tuple[int, int]:
        """Return the episode and the step that made this memory."""
        if len(data) <= HEADER.size or data[0] != FORMAT:
            raise _foreign()
        _, tag, episode, number = HEADER.unpack_from(data)
        if tag != self._tag:
            self.check_interface(tag.decode("latin-1"))
        return episode, number

    def decode(self, data: bytes, missed: int) -> Memory:
        """Return the memory as it stands after `missed` steps that the service did not answer."""
        width = self._schema.actions.size
        if (len(data) - HEADER.size) % (8 * width):
            raise _foreign()
        plan = np.frombuffer(data, "<f8", offset=HEADER.size).astype(float).reshape(-1, width)
        if not np.isfinite(plan).all():
            raise _foreign()
        return Memory(plan[0], plan[missed:])


def moves(decision: Decision) -> Array:
    """Return a plan without the padding that follows a fallback's."""
    plan = decision.plan
    return plan[~np.isnan(plan[:, 0])] if decision.fallback else plan


def _foreign() -> InputError:
    return InputError("memory", "is not as a reply gave it")
