"""How an unexpected error of a model is reported."""

import logging

log = logging.getLogger("icsl")


def reported(culprit: str, error: Exception, *, is_new: bool) -> str:
    """The error as one line, for an alert. Only a new fault's traceback is logged, since a lasting
    one would flood the log."""
    if is_new:
        log.error("%s failed", culprit, exc_info=error)
    return f"{type(error).__name__}: {error}".strip().partition("\n")[0][:300]
