"""Sets up the commands' logging to standard error, as text or as JSON."""

import faulthandler
import json
import logging
from datetime import UTC, datetime

REPEAT_AFTER_S = 10  # how often one line of a library's code may log


class _RateLimit(logging.Filter):
    """Drops the repeats of a library's log message.

    Kafka's clients log every retry, a hundred times a second while a broker is down.
    """

    def __init__(self) -> None:
        super().__init__()
        self._last: dict[tuple[str, int], float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        place = record.pathname, record.lineno
        if record.name != "icsl" and record.created - self._last.get(place, 0) < REPEAT_AFTER_S:
            return False
        self._last[place] = record.created
        return True


class _JsonFormatter(logging.Formatter):
    """Writes each log record as one line of JSON."""

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat("T", "milliseconds"),
            "level": record.levelname,
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line)


def log_to_stderr(
    own_level: int = logging.INFO, others_level: int = logging.ERROR, log_format: str = "text"
) -> None:
    """Start logging. From here on, a crash in native code also prints every thread's traceback."""
    handler = logging.StreamHandler()
    handler.addFilter(_RateLimit())
    text = logging.Formatter("%(asctime)s %(levelname)s %(name)s %(message)s")
    handler.setFormatter(_JsonFormatter() if log_format == "json" else text)
    logging.basicConfig(level=others_level, handlers=[handler])
    logging.getLogger("icsl").setLevel(own_level)
    logging.captureWarnings(True)
    logging.getLogger("py.warnings").setLevel(logging.WARNING)
    faulthandler.enable()
