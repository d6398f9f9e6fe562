"""The little that a database must offer: tables of bytes, and logs of bounded size."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

Cell = tuple[str, str]  # a table and a key in it
# The most blocks that one entry pushes out. Nobody else can write meanwhile, and a lowered budget
# may leave millions to go.
TRIM_BLOCKS = 2048


class Entry(NamedTuple):
    """One block to append. The log's oldest blocks go once it holds over `budget` bytes."""

    log: str
    payload: bytes
    records: int
    budget: int


class Usage(NamedTuple):
    """The size of a log. Blocks are numbered from 1, and `first` to `last` are still held."""

    first: int = 1
    last: int = 0
    bytes: int = 0
    records: int = 0
    dropped: int = 0  # records that retention removed


def spans(numbers: Sequence[int]) -> list[tuple[int, int]]:
    """Return rising block numbers as ranges (first, last): just one, if none is skipped."""
    unbroken = numbers and numbers[-1] - numbers[0] + 1 == len(numbers)
    return [(numbers[0], numbers[-1])] if unbroken else [(n, n) for n in numbers]


class Backend(Protocol):
    """Every method is atomic, may be called from any thread, and may raise `StoreUnavailable`."""

    write_bytes: float  # about the most that one write should carry

    def get(self, cells: Sequence[Cell]) -> list[bytes | None]: ...

    def table(self, name: str) -> dict[str, bytes]: ...

    def write(
        self,
        cells: dict[Cell, bytes | None],
        entries: Sequence[Entry] = (),
        expect: dict[Cell, bytes | None] | None = None,
    ) -> bool:
        """Set cells (None deletes) and append entries, unless a cell differs from `expect`."""

    def blocks(self, log: str, numbers: Sequence[int]) -> list[bytes]:
        """Return those of the blocks, given in rising order, that are still held."""

    def usage(self, log: str) -> Usage: ...

    def now(self) -> float:
        """Return the database's own time, the one clock that all its clients share."""

    def close(self) -> None: ...
