"""Takes a model through the newest remembered rows again, to renew its track record."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from icsl_stream.errors import ModelUnavailableError
from icsl_stream.memory.rows import Row
from icsl_stream.models.protocol import MAX_QUERIES, Context, Model, Queries

RELEARNED_ROWS = 4000  # at most: older ones count for little in a track record
STEP_ROWS = 288  # between refreshes, as in a mature stream


def relearn(model: Model, context: Context, first_row: int) -> list[Row]:
    """Predict the rows from `first_row` on, each from the rows that were learned before its event.

    Returns the last rows with their notes, for the refresh with `context` that must follow.
    """
    rows = context.rows
    start = max(int(rows.index.searchsorted(first_row)), len(rows) - RELEARNED_ROWS)
    start = max(start, context.long_rows + 1)
    later = [
        Row(int(rows.index[at]), int(rows.labels_before[at]), int(rows.y[at]), rows.x[at].tobytes())
        for at in range(start, len(rows))
    ]
    # How many of these came before each one's event. An event from before them all is not asked:
    # it would be asked with less delay than the stream's, which skews the calibration.
    seen = rows.index[start:].searchsorted(rows.labels_before[start:])
    seen[rows.labels_before[start:] < rows.index[start:][:1]] = -1
    if not (seen >= 0).any():
        return []
    in_event_order = np.argsort(seen, kind="stable")

    fresh: list[Row] = []
    for first in range(0, len(later), STEP_ROWS):
        earlier = _before(context, start + first)
        model.refresh(earlier, fresh)
        fresh = later[first : first + STEP_ROWS]
        lowest, highest = seen[in_event_order].searchsorted([first, first + STEP_ROWS])
        for at in range(lowest, highest, MAX_QUERIES):
            asked = in_event_order[at:highest][:MAX_QUERIES]
            visible = seen[asked] - first
            places = asked - first
            learned_as = np.where(places < visible[-1], places, -1)
            queries = Queries(rows.x[start + asked], visible, learned_as)
            with suppress(ModelUnavailableError):
                notes = model.predict(earlier, fresh[: visible[-1]], queries).notes
                for place, note in zip(asked.tolist(), notes, strict=True):
                    later[place].note = note
    return fresh


def _before(context: Context, place: int) -> Context:
    """The context as it was before the row at this place, but for the rows that have left since."""
    rows = context.rows
    classes = len(context.class_names)
    totals = context.class_totals - np.bincount(rows.y[place:], minlength=classes)
    return replace(
        context,
        rows=rows[:place],
        class_totals=totals,
        revision=context.revision - (len(rows) - place),
        removed_rows=int(rows.index[place] - totals.sum()),
    )
