"""The trivial model: a last resort, and a way to time all that is not the model."""

from collections.abc import Sequence

import numpy as np

from icsl_stream.memory.rows import Row
from icsl_stream.models.builtin.model import BuiltinModel
from icsl_stream.models.protocol import Answers, Context, Queries

LONGEST_INTERVAL = 1000


class MajorityModel:
    """Answers with the classes' shares of all labels up to the last refresh."""

    name = state_format = "majority"
    # So that trying it costs a stream no rows.
    short_term_rows = BuiltinModel.short_term_rows
    long_term_rows = BuiltinModel.long_term_rows

    def refresh_interval(self, revision: int) -> int:
        return min(LONGEST_INTERVAL, revision + 1)

    def refresh(self, context: Context, learned: Sequence[Row]) -> None:
        """The context has the totals."""

    def predict(self, context: Context, fresh: Sequence[Row], queries: Queries) -> Answers:
        shares = context.class_totals / context.class_totals.sum()
        count = len(queries.x)
        return Answers(np.tile(shares, (count, 1)), [b""] * count)

    def forget(self) -> None:
        """It holds no rows."""

    def track_record(self) -> bytes:
        return b""

    def amend(self, old_label: int, new_label: int) -> None:
        """It has no track record."""

    def restart(self, track_record: bytes, classes: list[int], has_same_columns: bool) -> None:
        """It has no fits."""

    def state(self) -> bytes:
        return b""

    def restore(self, state: bytes) -> None:
        """The context is all the state there is."""
