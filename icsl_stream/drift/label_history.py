"""Counts of the recent labels over time, from which an alert takes its date and its figures."""

from typing import NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from scipy.special import rel_entr

from icsl_stream.drift.label_block import (
    ERROR,
    UP,
    class_of,
    hits_of,
    is_error,
    of_kept,
    with_classes,
)
from icsl_stream.drift.notice import EventMark
from icsl_stream.drift.rates import RateRise

RESOLUTION = 8  # a span is merged into the one before once its age is so many times its length


class LabelSpan(Struct, array_like=True):
    """The counts of the labels from the block `block` up to the start of the next span."""

    block: int
    first: EventMark
    counts: np.ndarray
    expected_errors: float  # the errors that the model's own probabilities predict
    class_marks: dict[int, EventMark]  # of the classes whose error or share was rising


class LabelChange(NamedTuple):
    """The counts of all labels since the block at which a change began."""

    block: int
    since: EventMark
    counts: np.ndarray
    expected_errors: float

    def measure(self, rise: RateRise) -> RateRise:
        """A copy of the rise, with its rate and its trials measured over these labels."""
        hits = hits_of(self.counts)[rise.subject].tolist()
        now = hits[rise.signal] / max(sum(hits), 1)
        return replace(rise, now=now, trials=round(sum(hits)), start=self.block)


class LabelHistory(Struct, array_like=True):
    """The spans since the oldest run began, oldest first.

    Older spans are merged into longer ones, so a million labels take about 60.
    """

    spans: list[LabelSpan] = []

    def change(self, rise: RateRise) -> LabelChange:
        """The labels since the most likely change point of the rise.

        Its run may have started earlier than that, by chance.
        """
        spans = [span for span in self.spans if span.block >= rise.start]
        classes = spans[-1].counts.shape[1]
        counts = np.array([with_classes(span.counts, classes) for span in spans])
        since = counts[::-1].cumsum(0)[::-1]
        tallies = np.array([hits_of(each)[rise.subject] for each in since])
        trials = np.maximum(tallies.sum(1), 1)
        rates = tallies[:, rise.signal] / trials
        before = np.clip(rise.before, 1e-4, 1 - 1e-4)
        likelihoods = trials * (rel_entr(rates, before) + rel_entr(1 - rates, 1 - before))
        best = int((likelihoods * (rates > rise.before)).argmax())
        spans = spans[best:]
        expected_errors = sum(span.expected_errors for span in spans)
        return LabelChange(
            spans[0].block, _date(rise, spans, since[best]), since[best], expected_errors
        )

    def tidy(self, oldest_block: int) -> None:
        """Drop the spans before `oldest_block`, and merge old ones."""
        spans: list[LabelSpan] = []
        for span in self.spans:
            if span.block < oldest_block:
                continue
            age = self.spans[-1].block - span.block
            # `block & -block` is the largest power of two that divides the block's number. A span
            # that begins at a multiple of a higher power stays longer, and so grows longer.
            if spans and age > RESOLUTION * (span.block & -span.block):
                spans[-1] = _merged(spans[-1], span)
            else:
                spans.append(span)
        self.spans = spans

    def keep(self, kept: list[int]) -> None:
        """Drop all but the `kept` classes, and number those from 0."""
        numbers = {old: new for new, old in enumerate(kept)}
        for span in self.spans:
            span.counts = of_kept(span.counts, kept)
            marks = span.class_marks.items()
            span.class_marks = {numbers[label]: mark for label, mark in marks if label in numbers}

    def forget(self, event_id: str) -> None:
        for span in self.spans:
            for mark in [span.first, *span.class_marks.values()]:
                mark.forget(event_id)


def _merged(older: LabelSpan, newer: LabelSpan) -> LabelSpan:
    counts = with_classes(older.counts, newer.counts.shape[1]) + newer.counts
    counts = counts.astype(np.min_scalar_type(int(counts.max(initial=0))))
    expected_errors = older.expected_errors + newer.expected_errors
    class_marks = newer.class_marks | older.class_marks
    return LabelSpan(older.block, older.first, counts, expected_errors, class_marks)


def _date(rise: RateRise, spans: list[LabelSpan], counts: np.ndarray) -> EventMark:
    """The event by which a rise is dated. `counts` are those of all the spans together.

    A fall in a class's recall is dated by that class's own events. So is a rise in its share, or
    in the errors of which it has the most, if its labels come later than the others. All else is
    dated by the span's first event.
    """
    first = spans[0].first
    if rise.signal != UP:
        return first
    subject = rise.subject
    if subject == ERROR:
        hits = hits_of(counts)
        of_classes = (each for each in range(len(hits)) if each != ERROR and is_error(each))
        subject = max(of_classes, key=lambda each: hits[each, UP])
    label = class_of(subject)
    class_mark = next(
        (span.class_marks[label] for span in spans if label in span.class_marks), first
    )
    is_of_recall = rise.subject != ERROR and is_error(subject)
    return class_mark if is_of_recall or class_mark.position < first.position else first
