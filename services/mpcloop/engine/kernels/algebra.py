"""Small matrix products on a tape, with each row cut into pieces of `chunk` entries.

With a chunk of one this is scalar code that skips structural zeros. With a whole vector it is a
register-tiled product. A row may stop early, as in the lower half of a symmetric matrix.
"""

from collections.abc import Callable, Sequence

from mpcloop.engine.codegen.tape import Number, Tape
from mpcloop.engine.kernels.memory import Field

Row = list[Number]


def plus(*rows: Row) -> Row:
    return [sum(pieces[1:], pieces[0]) for pieces in zip(*rows, strict=False)]


def times(row: Row, factor: Number) -> Row:
    return [piece * factor for piece in row]


class Algebra:
    def __init__(self, tape: Tape, chunk: int) -> None:
        self.tape, self.chunk = tape, chunk
        self._tile = 3 * chunk if chunk > 4 else 12  # sums that fit in the registers at once

    def zeros(self, size: int) -> Row:
        return [0.0] * -(-size // self.chunk)

    def entry(self, row: Row, j: int) -> Number:
        if self.chunk == 1:
            return row[j]
        return self.tape.spread(row[j // self.chunk], j % self.chunk)

    def placed(self, row: Row, start: int, entries: Sequence[Number]) -> Row:
        """Return the row with `entries` from `start` on, made longer if need be."""
        row = row + self.zeros(start + len(entries))[len(row) :]
        for j, entry in enumerate(entries, start):
            piece, lane = divmod(j, self.chunk)
            row[piece] = entry if self.chunk == 1 else self.tape.with_lane(row[piece], lane, entry)
        return row

    def transposed(self, rows: Sequence[Row], columns: int) -> list[Row]:
        """Pieces that a row lacks count as zero."""
        result: list[Row] = [[] for _ in range(columns)]
        for first in range(0, len(rows), self.chunk):
            group = rows[first : first + self.chunk]
            for piece in range(len(self.zeros(columns))):
                tile = [row[piece] if piece < len(row) else 0.0 for row in group]
                turned = self.tape.transposed(tile + [0.0] * (self.chunk - len(tile)))
                for row, part in zip(result[piece * self.chunk :], turned, strict=False):
                    row.append(part)
        return result

    def product(
        self,
        count: int,
        start: Callable[[int], Row],
        factor: Callable[[int, int], Number],
        rows: Sequence[Row],
        keep: Callable[[int, Row], None],
    ) -> None:
        """Hand `keep` each row i of start(i) + Σ_j factor(i, j) · rows[j]."""
        first = 0
        while first < count:
            sums = [start(first)]
            while first + len(sums) < count and sum(map(len, sums)) + len(sums[-1]) <= self._tile:
                sums.append(start(first + len(sums)))
            for j, row in enumerate(rows):
                for i, so_far in enumerate(sums):
                    sums[i] = plus(so_far, times(row[: len(so_far)], factor(first + i, j)))
            for i, finished in enumerate(sums, first):
                keep(i, finished)
            self.tape.cut()
            first += len(sums)

    def combination(self, start: Row, weights: Row, rows: Sequence[Row]) -> Row:
        """Return start + Σ_j weights[j] · rows[j]. Long sums are split, so that they overlap."""
        parts: list[Row] = [[0.0] * len(start) for _ in range(min(3, len(rows) // 6))]
        parts.insert(0, list(start))
        for j, row in enumerate(rows):
            part, weight = parts[j % len(parts)], self.entry(weights, j)
            for piece in range(min(len(row), len(part))):
                part[piece] = part[piece] + row[piece] * weight
        return plus(*parts)

    def dots(self, start: Row, rows: Sequence[Row], vector: Row) -> Row:
        """Return start + rows · vector. The vector must be zero beyond its last entry."""

        def dot(row: Row, first: Number) -> Number:
            return sum((a * b for a, b in zip(row, vector, strict=False)), first)

        if self.chunk == 1:
            return [dot(row, first) for row, first in zip(rows, start, strict=True)]
        result = []
        for piece, first in enumerate(start):
            group = rows[piece * self.chunk : (piece + 1) * self.chunk]
            partial = [dot(row, 0.0) for row in group] + [0.0] * (self.chunk - len(group))
            result.append(first + self.tape.sums(partial))
        return result

    def symmetric_product(self, start: Row, matrix: Field, vector: Row) -> Row:
        rows = [matrix.row(self.tape, i) for i in range(len(matrix.widths))]
        return self.dots(self.combination(start, vector, rows), [r[:-1] for r in rows], vector)
