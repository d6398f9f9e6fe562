"""A controller's memory as the bytes that a plant keeps between steps."""

import hashlib
import json
import struct

import numpy as np

from mpcloop.control import Controller, Decision, Estimate, Memory
from mpcloop.problem import Array, InputError
from mpcloop_client.errors import InterfaceChanged

FORMAT = 1
HEADER = struct.Struct("<B16sQQ")  # format, interface, episode, step; then the plan's moves
TRAILER = struct.Struct("<8sI")  # after an estimator's window: what it means, and its size


class MemoryCodec:
    def __init__(self, controller: Controller) -> None:
        schema = controller.schema
        # Unlike the schema's hash this leaves out θ and the horizon, which no plant needs to know.
        sent = schema.measurements if schema.measurements.size else schema.states
        facing = (sent, schema.actions, schema.forecasts, schema.constants)
        layout = [schema.name, schema.dt, *(list(fields.shapes.items()) for fields in facing)]
        self._trailer, self._window = b"", 0
        if schema.measurements.size:
            layout.append("measured")
            self._window = controller.estimator.window.size
            states = hashlib.sha256(json.dumps(schema.states.labels).encode()).digest()
            self._trailer = TRAILER.pack(states, self._window)
        self.interface = hashlib.sha256(json.dumps(layout).encode()).hexdigest()[:16]
        self._schema, self._tag = schema, self.interface.encode()

    def check_interface(self, interface: str) -> None:
        if interface != self.interface:
            raise InterfaceChanged(
                f"the states or measurements, actions, forecasts, constants or dt of"
                f" {self._schema.name!r} have changed since this plant connected: check its"
                " inputs, and connect it again"
            )

    def encode(self, plan: Array, estimate: Estimate | None, episode: int, number: int) -> bytes:
        data = HEADER.pack(FORMAT, self._tag, episode, number) + _packed(plan)
        return data + _packed(estimate.window) + self._trailer if estimate else data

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
        numbers, window = data[HEADER.size :], None
        if self._trailer:
            numbers, window = self._split(numbers)
        plan = _unpacked(numbers, self._schema.actions.size)
        memory = Memory(plan[0], plan[missed:])
        if window is not None and missed < len(plan):  # or else nobody knows what was played
            memory.previous, memory.unobserved = plan[missed], plan[:missed]
            memory.estimate = Estimate(window[-self._schema.states.size :], window)
        return memory

    def _split(self, data: bytes) -> tuple[bytes, Array | None]:
        """Take the window off. If the states or its length have been edited, it starts afresh."""
        if len(data) < TRAILER.size:
            raise _foreign()
        start = max(0, len(data) - TRAILER.size - 8 * TRAILER.unpack(data[-TRAILER.size :])[1])
        if not data.endswith(self._trailer):
            return data[:start], None
        return data[:start], _unpacked(data[start : -TRAILER.size], self._window)[0]


def moves(decision: Decision) -> Array:
    """Return a plan without the padding that follows a fallback's."""
    plan = decision.plan
    return plan[~np.isnan(plan[:, 0])] if decision.fallback else plan


def _packed(values: Array) -> bytes:
    return values.astype("<f8", copy=False).tobytes()


def _unpacked(data: bytes, width: int) -> Array:
    if not data or len(data) % (8 * width):
        raise _foreign()
    rows = np.frombuffer(data, "<f8").astype(float).reshape(-1, width)
    if not np.isfinite(rows).all():
        raise _foreign()
    return rows


def _foreign() -> InputError:
    return InputError("memory", "is not as a reply gave it")
