"""What the engine asks of a model, and what it gives one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from icsl_stream.memory.rows import Row, Rows

MAX_QUERIES = 384  # that the engine asks a model at once


@dataclass(frozen=True, eq=False)
class Context:
    """The memory as of the last refresh. Models cache by it until another replaces it."""

    rows: Rows  # at least one
    long_rows: int  # how many of the first rows are long-term
    is_text: np.ndarray  # per column
    class_names: list[str]
    class_totals: np.ndarray  # per class, over the stream's whole life
    revision: int  # labels and corrections so far
    removed_rows: int = 0  # forgotten or replaced, and so not in the totals

    @property
    def labels_seen(self) -> int:
        """The index of the first fresh row."""
        return int(self.class_totals.sum()) + self.removed_rows

    def newest(self, count: int) -> Rows:
        """Up to `count` short-term rows, which unlike the long-term ones are a fair sample."""
        return self.rows[max(self.long_rows, len(self.rows) - count) :]


@dataclass(slots=True)
class Queries:
    """Events to predict. Query i may see the context and the first `visible[i]` fresh rows."""

    x: np.ndarray  # [queries, columns]
    visible: np.ndarray  # never falls
    learned_as: np.ndarray  # the query's own place among the fresh rows; -1 while it has no label

    @property
    def any_learned(self) -> bool:
        return max(self.learned_as.tolist()) >= 0


@dataclass(slots=True)
class Answers:
    """What a model says of some queries."""

    probabilities: np.ndarray  # [queries, classes]
    notes: Sequence[bytes]  # each comes back as `Row.note` once the event has its label
    failure: str = ""  # why only the built-in part of the model answered


class Model(Protocol):
    """One stream's model. Answers depend only on the arguments and on `state`."""

    name: str
    state_format: str  # a stored state of any other format is set aside, and the rows are refitted
    short_term_rows: int
    long_term_rows: int

    def refresh_interval(self, revision: int) -> int:
        """How many labels may come before the next refresh."""

    def refresh(self, context: Context, learned: Sequence[Row]) -> None:
        """The rows `learned` have entered the context."""

    def predict(self, context: Context, fresh: Sequence[Row], queries: Queries) -> Answers:
        """`fresh` holds the rows learned since the refresh; for one context it only grows."""

    def forget(self) -> None:
        """Rows are to be erased: drop every copy of rows, here and in any model worker. A refresh
        follows, unless no row is left."""

    def track_record(self) -> bytes:
        """The part of `state` that sums up how its past predictions fared. It holds no rows."""

    def amend(self, old_label: int, new_label: int) -> None:
        """A label that the track record has counted was corrected."""

    def restart(self, track_record: bytes, classes: list[int], has_same_columns: bool) -> None:
        """Drop all fits, and go on from this track record, or if it is empty from none. `classes`
        are the numbers that the present classes had in it. A refresh follows, as for `forget`."""

    def state(self) -> bytes: ...

    def restore(self, state: bytes) -> None: ...
