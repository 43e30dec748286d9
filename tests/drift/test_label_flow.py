"""A fraud stream of 1,440 events a day, whose labels come in different ways."""

import numpy as np
import pytest

from icsl_stream.drift.label_flow import DAY_MS, LabelFlow

START_MS = 1_800_000_000_000
EVENT_DAYS = np.arange(40 * 1440) / 1440
RANDOM = np.random.default_rng(0)
CHANCE, LAG = RANDOM.random(len(EVENT_DAYS)), RANDOM.exponential(5, len(EVENT_DAYS))

# The day on which each label comes, and the most days that a stall may take to show.
WAYS = {
    "at once": (EVENT_DAYS, 0.2),
    "three days late": (EVENT_DAYS + 3, 0.2),
    "any number of days late": (EVENT_DAYS + LAG, 0.5),
    "nightly": (np.ceil(EVENT_DAYS + 1e-9), 1.6),
    "nightly, from the first evening": (np.ceil(EVENT_DAYS - 0.05) + 0.05, 1.6),
    "nightly, a few and slowly": ((np.ceil(EVENT_DAYS + 2) + CHANCE)[CHANCE < 0.03], 1.6),
    "chargebacks alone": ((EVENT_DAYS + LAG)[CHANCE < 0.005], 5),
}


def notices(label_days, wait_days=120):
    """Each one's day and state."""
    flow, found = LabelFlow(), []
    records = [(day, False) for day in EVENT_DAYS.tolist()]
    records += [(day, True) for day in label_days.tolist() if day < 40]
    for at, (day, is_label) in enumerate(sorted(records)):
        now_ms, wait_ms = START_MS + round(day * DAY_MS), wait_days and wait_days * DAY_MS
        notice = flow.label_came(at, now_ms) if is_label else flow.event_came(at, now_ms, wait_ms)
        found += [(day, notice.state)] if notice else []
    return found


@pytest.mark.parametrize("way", WAYS)
def test_only_a_real_stall_is_reported_and_so_is_its_end(way):
    days, longest = WAYS[way]
    (fired, _), (ended, state) = notices(days[(days < 30) | (days >= 36)])
    assert 30 <= fired < 30 + longest
    assert (round(ended), state) == (36, "resolved")


def test_a_stall_does_not_hide_the_next():
    stalled = (abs(EVENT_DAYS - 11) < 1) | (abs(EVENT_DAYS - 15) < 0.5)
    assert [round(day, 1) for day, _ in notices(EVENT_DAYS[~stalled])] == [10.1, 12, 14.6, 15.5]


def test_office_hours_and_weekends_are_soon_usual():
    days = EVENT_DAYS[(EVENT_DAYS % 1 < 1 / 3) & (EVENT_DAYS % 7 < 5)]
    assert [int(day) for day, state in notices(days) if state == "firing"] == [0, 1, 5, 12]


@pytest.mark.parametrize(("wait_days", "expected"), [(120, []), (None, []), (20, [20])])
def test_a_first_label_is_only_missed_once_events_expire(wait_days, expected):
    assert [int(day) for day, _ in notices(np.array([]), wait_days)] == expected
