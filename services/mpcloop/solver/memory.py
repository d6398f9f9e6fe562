"""A controller's memory as the bytes that a plant keeps between steps."""

import hashlib
import json
import struct

import numpy as np

from mpcloop.control import Controller, Decision, Estimate, Memory
from mpcloop.problem import Array, InputError
from mpcloop_client.errors import InterfaceChanged

FORMAT = 2
# The format, interface, episode and step, and the meaning and the bytes of the past: an estimator's
# window, or a state with its history. Then come the past and the plan's moves.
HEADER = struct.Struct("<B16sQQ8sI")


class MemoryCodec:
    def __init__(self, controller: Controller) -> None:
        schema = controller.schema
        # Unlike the schema's hash this leaves out θ and the horizon, which no plant needs to know.
        sent = schema.measurements if schema.measurements.size else schema.sent_states
        facing = (sent, schema.actions, schema.forecasts, schema.constants)
        layout = [schema.name, schema.dt, *(list(fields.shapes.items()) for fields in facing)]
        self._size = schema.states.size if schema.history else 0  # of the past
        if schema.measurements.size:
            layout.append("measured")
            self._window = controller.estimator.window
            self._size = self._window.size
        meaning = json.dumps([schema.states.labels, self._size])
        self._meaning = hashlib.sha256(meaning.encode()).digest()[:8]
        self.interface = hashlib.sha256(json.dumps(layout).encode()).hexdigest()[:16]
        self._schema, self._tag = schema, self.interface.encode()

    def check_interface(self, interface: str) -> None:
        if interface != self.interface:
            raise InterfaceChanged(
                "the states or measurements, actions, forecasts, constants or dt of"
                f" {self._schema.name!r} have changed since this plant connected: check its"
                " inputs, and connect it again"
            )

    def encode(self, plan: Array, memory: Memory, episode: int, number: int) -> bytes:
        past = memory.estimate.window if memory.estimate else memory.state
        data = b"" if past is None else _packed(past)
        header = HEADER.pack(FORMAT, self._tag, episode, number, self._meaning, len(data))
        return header + data + _packed(plan)

    def place(self, data: bytes) -> tuple[int, int]:
        """Return the episode and the step that made this memory."""
        if len(data) <= HEADER.size or data[0] != FORMAT:
            raise _foreign()
        _, tag, episode, number, *_ = HEADER.unpack_from(data)
        if tag != self._tag:
            self.check_interface(tag.decode("latin-1"))
        return episode, number

    def decode(self, data: bytes, missed: int) -> Memory:
        """Return the memory as it stands after `missed` steps that the service did not answer."""
        *_, meaning, size = HEADER.unpack_from(data)
        plan = _unpacked(data[HEADER.size + size :], self._schema.actions.size)
        memory = Memory(plan[0], plan[missed:])
        # The past is forgotten if the problem has been edited, or nobody knows what was played.
        if self._size and meaning == self._meaning and missed < len(plan):
            past = _unpacked(data[HEADER.size : HEADER.size + size], self._size)[0]
            memory.previous, memory.unobserved = plan[missed], plan[:missed]
            if self._schema.measurements.size:
                memory.estimate = Estimate(self._window.column(past, "state")[-1], past)
            else:
                memory.state = past
        return memory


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
