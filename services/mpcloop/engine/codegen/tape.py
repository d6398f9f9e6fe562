"""A straight-line program on vectors of one width: the body of a kernel's loop.

Numbers are `Value`s or plain floats. Floats fold as the tape is written, so code that multiplies
by a structural zero or one leaves no trace.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from mpcloop.engine.codegen.target import LANES
from mpcloop.problem import Array


class Place(NamedTuple):
    """An address: `offset` doubles into the current node, or into the shared memory."""

    shared: bool
    offset: int
    single: bool = False  # one double, spread over the vector when it is loaded

    @property
    def line(self) -> tuple[bool, int]:
        """Places can overlap only if they have the same line."""
        return self.shared, self.offset // LANES


class Instruction(NamedTuple):
    operation: str
    arguments: tuple[int | float, ...]  # an int is an earlier instruction, a float a constant
    detail: Any = None


class Routine(NamedTuple):
    """A tape that is repeated on a frame of `lines`, until the last of them is zero."""

    name: str
    tape: "Tape"
    lines: int
    most: int


class Value:
    __slots__ = ("index", "tape")

    def __init__(self, tape: "Tape", index: int) -> None:
        self.tape, self.index = tape, index

    def __add__(self, other: "Number") -> "Number":
        return self if other == 0 else self.tape.apply("add", self, other)

    def __sub__(self, other: "Number") -> "Number":
        return self if other == 0 else self.tape.apply("sub", self, other)

    def __rsub__(self, other: float) -> "Number":
        return -self if other == 0 else self.tape.apply("sub", other, self)

    def __mul__(self, other: "Number") -> "Number":
        if other == 0 or other == 1:
            return self if other == 1 else 0.0
        return self.tape.apply("mul", self, other)

    def __rtruediv__(self, other: float) -> "Number":
        return self.tape.apply("div", other, self)

    def __neg__(self) -> "Number":
        return self.tape.apply("neg", self)

    __radd__ = __add__
    __rmul__ = __mul__


Number: TypeAlias = Value | float


class Tape:
    def __init__(self, width: int) -> None:
        self.width = width
        self.instructions: list[Instruction] = []
        self.tables: dict[str, Array] = {}  # what its look-ups read
        self._known: dict[Place, Number] = {}
        self._loads: dict[tuple[bool, int], list[tuple[Place, Value]]] = defaultdict(list)

    def apply(self, operation: str, *arguments: Number, detail: Any = None) -> Value:
        indices = tuple(a.index if isinstance(a, Value) else float(a) for a in arguments)
        self.instructions.append(Instruction(operation, indices, detail))
        return Value(self, len(self.instructions) - 1)

    def load(self, place: Place) -> Number:
        if place not in self._known:
            self._known[place] = value = self.apply("load", detail=place)
            self._loads[place.line].append((place, value))
        return self._known[place]

    def store(self, place: Place, number: Number) -> None:
        if isinstance(number, Value) and self._known.get(place) is number:
            return
        # Loads are emitted where they are used, so what this store overwrites is copied first.
        copies = [(loaded, self.apply("copy", loaded)) for _, loaded in self._loads[place.line]]
        for (old_place, _), (loaded, copy) in zip(self._loads.pop(place.line), copies, strict=True):
            loaded.index = copy.index
            self._known.pop(old_place, None)
        self.apply("store", number, detail=place)
        self._known[place] = number

    def cut(self) -> None:
        """Mark a point where few values are live, at which a long body is best split."""
        self.apply("cut")

    def shuffle(self, first: Number, second: Number, lanes: Sequence[int]) -> Number:
        """Pick lanes from the two vectors laid end to end."""
        if not isinstance(first, Value) and first == second:
            return first
        return self.apply("shuffle", first, second, detail=tuple(lanes))

    def spread(self, vector: Number, lane: int) -> Number:
        return self.shuffle(vector, vector, [lane] * self.width)

    def with_lane(self, vector: Number, lane: int, number: Number) -> Number:
        return self.shuffle(
            vector, number, [i + self.width * (i == lane) for i in range(self.width)]
        )

    def transposed(self, vectors: Sequence[Number]) -> list[Number]:
        """Treat `width` vectors as the rows of a square matrix."""
        rows, span = list(vectors), 1
        while span < self.width:
            for i in (i for i in range(self.width) if not i & span):
                rows[i], rows[i + span] = self._interleaved(rows[i], rows[i + span], span)
            span *= 2
        return rows

    def sums(self, vectors: Sequence[Number]) -> Number:
        """Return the vector whose lane i is the sum over the lanes of `vectors[i]`."""
        rows, span = list(vectors), 1
        while len(rows) > 1:
            pairs = zip(rows[::2], rows[1::2], strict=True)
            rows = [low + high for low, high in (self._interleaved(*p, span) for p in pairs)]
            span *= 2
        return rows[0]

    def _interleaved(self, first: Number, second: Number, span: int) -> tuple[Number, Number]:
        low = [i - span + self.width if i & span else i for i in range(self.width)]
        high = [i + span for i in low]
        return self.shuffle(first, second, low), self.shuffle(first, second, high)
