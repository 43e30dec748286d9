"""Logging to standard error."""

import logging

QUIET_S = 10


class _Unrepeated(logging.Filter):
    """Kafka's clients log every retry, a hundred times a second while a broker is down."""

    def __init__(self) -> None:
        super().__init__()
        self._last: dict[tuple[str, int], float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        place = record.pathname, record.lineno
        if record.name != "icsl" and record.created - self._last.get(place, 0) < QUIET_S:
            return False
        self._last[place] = record.created
        return True


def log_to_stderr(own_level: int = logging.INFO, others_level: int = logging.ERROR) -> None:
    handler = logging.StreamHandler()
    handler.addFilter(_Unrepeated())
    layout = "%(asctime)s %(levelname)s %(name)s %(message)s"
    logging.basicConfig(level=others_level, format=layout, handlers=[handler])
    logging.getLogger("icsl").setLevel(own_level)
