"""Log files (CSV, xlsx, Parquet) to stored steps, and back."""

from mpcloop.logs.dialect import Dialect
from mpcloop.logs.exporting import export_steps
from mpcloop.logs.importing import import_steps
from mpcloop.logs.reading import Log, read_log, read_logs

__all__ = ["Dialect", "Log", "export_steps", "import_steps", "read_log", "read_logs"]
