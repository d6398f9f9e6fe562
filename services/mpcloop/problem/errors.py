"""The two ways in which a caller can be wrong."""


class ProblemError(ValueError):
    """The problem as stated cannot be solved. The message names the faulty part."""


class InputError(ValueError):
    """A value given to a built problem is unusable. `field` names it."""

    def __init__(self, field: str, reason: str) -> None:
        super().__init__(field, reason)
        self.field, self.reason = field, reason

    def __str__(self) -> str:
        return f"{self.field}: {self.reason}"
