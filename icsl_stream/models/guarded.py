"""Keeps a model's unexpected errors within its own stream."""

import logging
from collections.abc import Callable, Sequence

import numpy as np

from icsl_stream.errors import ModelUnavailableError
from icsl_stream.memory.rows import Row
from icsl_stream.models.protocol import Answers, Context, Model, Queries

log = logging.getLogger("icsl")


def reported(culprit: str, error: Exception, *, is_new: bool) -> str:
    """The error as one line, for an alert. Only a new fault's traceback is logged, since a lasting
    one would flood the log."""
    if is_new:
        log.error("%s failed", culprit, exc_info=error)
    return f"{type(error).__name__}: {error}".strip().partition("\n")[0][:300]


RETRY_LABELS = 100


class Guarded:
    """A model whose only error is `ModelUnavailableError`, from `predict`.

    A model that has failed may be left half changed, so a new one takes its place. If its state
    is lost with it, it gives no answers until the next refresh.
    """

    def __init__(self, make: Callable[[], Model]) -> None:
        self._make = make
        self._model = make()
        self.name = self._model.name
        self.state_format = self._model.state_format
        self.short_term_rows = self._model.short_term_rows
        self.long_term_rows = self._model.long_term_rows
        self._cause = ""
        self._is_unfit = False

    def refresh_interval(self, revision: int) -> int:
        try:
            return self._model.refresh_interval(revision)
        except Exception as error:
            self._replace(error)
            return RETRY_LABELS

    def refresh(self, context: Context, learned: Sequence[Row]) -> None:
        try:
            self._model.refresh(context, learned)
            self._is_unfit = False
        except Exception as error:
            self._replace(error)

    def predict(self, context: Context, fresh: Sequence[Row], queries: Queries) -> Answers:
        if not self._is_unfit:
            try:
                return _checked(self._model.predict(context, fresh, queries), context, queries)
            except ModelUnavailableError:
                raise
            except Exception as error:
                state = self.state()
                self._replace(error)
                self.restore(state)
        raise ModelUnavailableError(self._cause)

    def forget(self) -> None:
        try:
            self._model.forget()
        except Exception as error:
            self._replace(error)

    def track_record(self) -> bytes:
        try:
            return self._model.track_record()
        except Exception as error:
            self._replace(error)
            return b""

    def amend(self, old_label: int, new_label: int) -> None:
        try:
            self._model.amend(old_label, new_label)
        except Exception as error:
            self._replace(error)

    def restart(self, track_record: bytes, classes: list[int], has_same_columns: bool) -> None:
        try:
            self._model.restart(track_record, classes, has_same_columns)
        except Exception as error:
            self._replace(error)

    def state(self) -> bytes:
        try:
            return self._model.state()
        except Exception as error:
            self._replace(error)
            return b""

    def restore(self, state: bytes) -> None:
        try:
            self._model.restore(state)
            self._is_unfit = False
        except Exception as error:
            self._replace(error)

    def _replace(self, error: Exception) -> None:
        cause = reported(f"The model {self.name}", error, is_new=not self._cause)
        self._model = self._make()
        self._cause = cause
        self._is_unfit = True


def _checked(answers: Answers, context: Context, queries: Queries) -> Answers:
    shape = answers.probabilities.shape
    due = (len(queries.x), len(context.class_names))
    if shape != due or len(answers.notes) != len(queries.x):
        raise ValueError(f"it gave {shape} probabilities, where {due} were due")
    if not np.isfinite(answers.probabilities).all():
        raise ValueError("its probabilities are not finite")
    return answers
