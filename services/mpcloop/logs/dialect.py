"""What a user can say about log files where they do not speak for themselves."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Dialect:
    """How to read log files: the flags of `mpcloop import`."""

    columns: Mapping[str, str] = field(default_factory=dict)  # a name of ours → the file's header
    values: Mapping[str, float] = field(default_factory=dict)  # for names that have no column
    plant: str = "log"  # where there is no such column
    interval: float | None = None  # between rows, in the time column's units; seconds for dates
    decimal: str | None = None  # "." or ","
    dates: str | None = None  # "dmy" or "mdy"
    timezone: str | None = None  # of dates that name none; UTC by default
