"""Logs as lines of JSON. They never hold a key or a payload."""

import logging
import traceback
from datetime import UTC, datetime
from pathlib import Path

import orjson

_STANDARD = vars(logging.makeLogRecord({})).keys() | {"message", "asctime"}


class _JsonFormatter(logging.Formatter):
    """One object a line, with a record's extra fields."""

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        line |= {name: value for name, value in vars(record).items() if name not in _STANDARD}
        if record.exc_info and (error := record.exc_info[1]):
            # Where it happened, but not its text, which may quote the data.
            frames = traceback.extract_tb(error.__traceback__)
            line["error"] = type(error).__name__
            line["at"] = [f"{Path(frame.filename).name}:{frame.lineno}" for frame in frames]
        return orjson.dumps(line, default=str, option=orjson.OPT_UTC_Z).decode()


def start_logging(level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonFormatter())
    logging.basicConfig(handlers=[handler], level=logging.ERROR, force=True)
    logging.getLogger("streamclust").setLevel(level.upper())
    # It reports every failed attempt, ten times a second in an outage; we report the outage.
    logging.getLogger("aiokafka").setLevel(logging.INFO if level == "debug" else logging.CRITICAL)
