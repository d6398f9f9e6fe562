"""Logs on standard error: lines for people, or one JSON object a line for collectors."""

import logging
from datetime import UTC, datetime

from pydantic_core import to_json

# Any other attribute of a record came from the caller's `extra`.
STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {key: value for key, value in vars(record).items() if key not in STANDARD} | {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return to_json(line, inf_nan_mode="null", fallback=str).decode()


def configure_logging(json: bool = False) -> None:
    handler = logging.StreamHandler()
    text = logging.Formatter("%(asctime)s %(levelname)-7s %(message)s", "%Y-%m-%d %H:%M:%S")
    handler.setFormatter(JsonFormatter() if json else text)
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("mpcloop").setLevel(logging.INFO)
    logging.captureWarnings(True)
