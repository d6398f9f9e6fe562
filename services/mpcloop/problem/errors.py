"""The two ways in which a caller can be wrong."""

from collections.abc import Iterator
from contextlib import contextmanager


class ProblemError(ValueError):
    """The problem as stated cannot be solved. The message names the faulty part."""


class InputError(ValueError):
    """A value given to a built problem is unusable. `field` names it."""

    def __init__(self, field: str, reason: str) -> None:
        super().__init__(field, reason)
        self.field, self.reason = field, reason

    def __str__(self) -> str:
        return f"{self.field}: {self.reason}"


@contextmanager
def as_problem_error(prefix: str = "") -> Iterator[None]:
    """An unusable value that is a part of a problem's statement makes the problem faulty."""
    try:
        yield
    except InputError as error:
        raise ProblemError(f"{prefix}{error}") from None
