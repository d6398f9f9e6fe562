"""Where numbers live.

Memory is made of lines, each as long as a vector. The shared area comes first, then the blocks. A
block holds one node in each lane, so that one load fetches a number for all of them. In
`Mode.COLUMNS`, the recursion's matrices follow each block, node by node and row by row.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import casadi as ca

from mpcloop.engine.codegen.tape import Number, Place, Tape
from mpcloop.engine.codegen.target import LANES
from mpcloop.engine.codegen.tracing import trace
from mpcloop.problem.symbols import column, held


@dataclass
class Area:
    shared: bool = False
    chunk: int = 1  # entries of a row in one line
    size: int = 0
    behind: "Area | None" = None  # the block that this area follows, once for each lane

    def claim(self, doubles: int = LANES) -> int:
        self.size += doubles
        return self.size - doubles


class Field:
    """A matrix in memory. Only entries that can vary are stored; `value` has their symbols."""

    def __init__(self, area: Area, pattern: ca.SX, lower: bool = False, single: bool = False):
        self.area, self.start, self._single = area, area.size, single
        rows, columns = pattern.shape
        self._known: dict[tuple[int, int], float | None] = {
            (i, j): float(entry) if entry.is_constant() else None
            for i, j, entry in zip(
                *pattern.sparsity().get_triplet(), pattern.nonzeros(), strict=True
            )
            if not entry.is_zero()
        }
        self.widths = [-(-(i + 1 if lower else columns) // area.chunk) for i in range(rows)]
        kept = {
            (i, j // area.chunk)
            for (i, j), known in self._known.items()
            if j // area.chunk < self.widths[i] and (known is None or area.chunk > 1)
        }
        self._lines = {key: area.claim() for key in sorted(kept)}
        self._entries = [
            (i, j)
            for i, piece in self._lines
            for j in range(piece * area.chunk, (piece + 1) * area.chunk)
            if self._known.get((i, j), 0.0) is None
        ]
        self.entries, self.pieces = len(self._known), len(self._lines)  # that are not zero
        self.symbols = ca.SX.sym("field", len(self._entries))
        self._positions = [j * rows + i for i, j in self._entries]
        self.value = ca.SX(pattern)
        if self._entries:
            self.value[self._positions] = self.symbols

    @property
    def column(self) -> ca.SX:
        return self.value.T

    # For kernels stated in CasADi, with one node in each lane

    def select(self, matrix: ca.SX) -> ca.SX:
        if not self._entries:
            return ca.SX(0, 1)
        return ca.densify(ca.vec(ca.SX(matrix))[self._positions])

    def read(self, tape: Tape) -> list[Number]:
        lines = {key: self._read_line(tape, offset) for key, offset in self._lines.items()}
        chunk = self.area.chunk
        return [lines[i, j // chunk][j % chunk] for i, j in self._entries]

    def writer(self, tape: Tape) -> Callable[[int, Number], None]:
        chunk, shared = self.area.chunk, self.area.shared
        waiting: dict[tuple[int, int], list] = {
            (i, piece): [self._known.get((i, piece * chunk + k), 0.0) for k in range(chunk)]
            for i, piece in self._lines
        }

        def flush(key: tuple[int, int]) -> None:
            if any(entry is None for entry in waiting[key]):
                return
            if chunk == 1:
                tape.store(Place(shared, self._lines[key]), waiting[key][0])
                return
            for place, row in zip(
                self._by_lane(self._lines[key]), tape.transposed(waiting[key]), strict=True
            ):
                tape.store(place, row)

        def write(entry: int, value: Number) -> None:
            i, j = self._entries[entry]
            waiting[i, j // chunk][j % chunk] = value
            flush((i, j // chunk))

        for key in waiting:
            flush(key)
        return write

    def _read_line(self, tape: Tape, offset: int) -> list[Number]:
        if self.area.chunk == 1:
            return [tape.load(Place(self.area.shared, offset, self._single))]
        return tape.transposed([tape.load(place) for place in self._by_lane(offset)])

    def _by_lane(self, offset: int) -> list[Place]:
        start = self.area.behind.size if self.area.behind else 0
        return [Place(False, start + lane * self.area.size + offset) for lane in range(LANES)]

    # For the recursion, one node at a time

    def row(self, tape: Tape, i: int = 0) -> list[Number]:
        return [
            tape.load(Place(self.area.shared, self._lines[i, piece]))
            if (i, piece) in self._lines
            else self._known.get((i, piece * self.area.chunk)) or 0.0
            for piece in range(self.widths[i])
        ]

    def at(self, tape: Tape, i: int, j: int) -> Number:
        if (known := self._known.get((i, j), 0.0)) is not None:
            return known
        piece, lane = divmod(j, self.area.chunk)
        single = self._single or self.area.chunk > 1
        return tape.load(Place(self.area.shared, self._lines[i, piece] + lane, single))

    def store_row(self, tape: Tape, pieces: Sequence[Number], i: int = 0) -> None:
        for piece in range(self.widths[i]):
            tape.store(Place(self.area.shared, self._lines[i, piece]), pieces[piece])


class Packed:
    """A shared vector with no room between its entries, for one problem at a time."""

    def __init__(self, area: Area, size: int) -> None:
        self.start = area.claim(-(-size // LANES) * LANES)
        self.symbols = self.column = ca.SX.sym("packed", size)

    def read(self, tape: Tape) -> list[Number]:
        return [tape.load(Place(True, self.start + i, True)) for i in range(self.symbols.numel())]


class Memory:
    """Makes fields, and remembers them so that a kernel's inputs can be found by their symbols."""

    def __init__(self) -> None:
        self.fields: dict[Field | Packed, set[int]] = {}

    def like(self, area: Area, pattern: ca.SX, lower: bool = False, single: bool = False) -> Field:
        field = Field(area, pattern, lower, single)
        self.fields[field] = held(field.symbols)
        return field

    def vector(self, area: Area, size: int, single: bool = False) -> Field:
        """A vector is one row, so that its entries lie side by side in a row's pieces."""
        return self.like(area, ca.SX.sym("vector", 1, size), single=single)

    def packed(self, area: Area, size: int) -> Packed:
        field = Packed(area, size)
        self.fields[field] = held(field.symbols)
        return field

    def tape(self, assignments: dict[Field, ca.SX]) -> Tape:
        """Return the tape that computes every right-hand side from memory as it was before."""
        tape = Tape(LANES)
        results = [field.select(value) for field, value in assignments.items()]
        needed = held(column(results))
        inputs = [field for field, own in self.fields.items() if not needed.isdisjoint(own)]
        symbols = [field.symbols for field in inputs]
        function = ca.Function("kernel", symbols, results, {"cse": True})
        loads = [field.read(tape) for field in inputs]
        writers = [field.writer(tape) for field in assignments]
        trace(tape, function, loads, lambda output, entry, value: writers[output](entry, value))
        return tape
