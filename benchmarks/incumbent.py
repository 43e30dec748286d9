"""The usual way to do our job: LightGBM, retrained on a schedule, behind hand-made features."""

from typing import NamedTuple

import lightgbm
import numpy as np
import pandas as pd

HOUR = 3600
DAY = 24 * HOUR
ROUNDS = 150
PARAMETERS = {"objective": "binary", "learning_rate": 0.05, "num_leaves": 31, "seed": 0}
PARAMETERS |= {"min_child_samples": 50, "reg_lambda": 10, "colsample_bytree": 0.8}
PARAMETERS |= {"num_threads": 1, "verbose": -1}


class Recipe(NamedTuple):
    """What an engineer has chosen for one stream. Times are seconds, or rows if it has no time.

    A feature is a kind, a key and its windows. The kind is "events", "rate", or a column to
    average.
    """

    delay: int
    retrain_every: int
    first_training: int
    features: list[tuple[str, str, list[float]]]
    replaced_ids: tuple[str, ...] = ()
    codes: tuple[str, ...] = ()  # numeric columns that are categories


def days(*counts):
    return [int(count * DAY) for count in counts]


CLICK_CODES = ("app", "device", "os", "channel")
RECIPES = {
    "handbook": Recipe(
        *days(7, 7, 28),
        [
            ("events", "customer", days(1 / 24, 1, 7, 30)),
            ("amount", "customer", days(1 / 24, 1, 7, 30)),
            ("rate", "terminal", days(1, 7, 30)),
        ],
        ("customer", "terminal"),
        ("customer", "terminal"),
    ),
    "clicks": Recipe(
        *days(1 / 4, 1 / 4, 1),
        [
            ("events", "ip", days(1 / 24, 1)),
            *(f for key in CLICK_CODES for f in [("events", key, days(1)), ("rate", key, days(7))]),
        ],
        codes=CLICK_CODES,
    ),
    "flights": Recipe(
        *days(1 / 4, 7, 28),
        [
            ("events", "tailnum", days(1)),
            ("events", "origin", days(1 / 24)),
            ("rate", "origin", days(1 / 8, 1)),
            ("rate", "carrier", days(1)),
            ("rate", "dest", days(1)),
            ("rate", "carrier+flight", days(30)),
            ("rate", "tailnum", days(30)),
        ],
        ("tailnum",),
    ),
    "bank": Recipe(500, 1000, 5000, [("rate", "", [100, 1000])]),
    "hotel": Recipe(
        *days(15, 30, 180),
        [
            *(
                feature
                for key in ("agent", "company", "hotel+market_segment")
                for feature in [("events", key, days(1, 30)), ("rate", key, days(30, 365))]
            ),
            ("adr", "hotel+reserved_room_type", days(14)),
            ("lead_time", "agent", days(30)),
            ("events", "hotel+agent+lead_time", days(1)),
            ("rate", "hotel", days(14)),
        ],
        ("agent", "company"),
    ),
    "coursework": Recipe(
        *days(14, 35, 280),
        [
            ("events", "student", days(1, 30, 999)),
            ("days_late", "student", days(270)),
            ("rate", "student", days(60, 999)),
            ("events", "task", days(1, 270)),
            ("rate", "task", days(270)),
            ("rate", "student+assessment_type", days(999)),
            ("rate", "module+assessment_type+weight", days(60, 999)),
        ],
        ("student", "task"),
    ),
}


class Windows:
    """Sums over each row's window of earlier rows with the same key."""

    def __init__(self, table, key, clock):
        self.groups = np.zeros(len(table), np.int64)
        if key:
            self.groups = table.groupby(key.split("+"), dropna=False).ngroup().to_numpy()
        # The keys' rows follow each other on one axis, so far apart that no window spans two.
        self._order = np.argsort(self.groups, kind="stable")
        self._axis = (clock + (self.groups << 34))[self._order]

    def total(self, values, length, delay=None):
        """The window ends with the row itself, or else `delay` before it."""
        axis = self._axis
        running = np.append(0, np.asarray(values, float)[self._order].cumsum())
        last = np.arange(1, len(axis) + 1) if delay is None else axis.searchsorted(axis - delay)
        first = axis.searchsorted(axis - (delay or 0) - length, "right")
        totals = np.empty(len(axis))
        totals[self._order] = running[last] - running[first]
        return totals


def hand_made(table, clock, recipe):
    """Yields the recipe's features. None uses a label before it has come."""
    ones = np.ones(len(table))
    if "ts" in table:
        times = pd.to_datetime(table.ts).dt
        yield from (times.hour, times.day_of_week)
    whole = Windows(table, "", clock)
    labels, positives = (whole.total(v, 9999 * DAY, recipe.delay) for v in (ones, table.label))
    prior = (positives + 0.5) / (labels + 10)
    for kind, key, lengths in recipe.features:
        windows = Windows(table, key, clock)
        if kind == "events":
            yield pd.Series(clock).groupby(windows.groups).diff()
        for length in lengths:
            if kind == "events":
                yield windows.total(ones, length)
            elif kind == "rate":
                yield (labels := windows.total(ones, length, recipe.delay))
                positives = windows.total(table.label, length, recipe.delay)
                yield np.where(labels, (positives + 2 * prior) / (labels + 2), np.nan)
            else:
                count = windows.total(table[kind].notna(), length)
                mean = windows.total(table[kind].fillna(0), length) / np.where(count, count, np.nan)
                yield from (mean, ((table[kind] + 1) / (abs(mean) + 1)).round(6))


def retrained(path, recipe, *, has_features):
    """The probabilities and the true labels, from the first training on."""
    table = pd.read_csv(path)
    clock = np.arange(len(table))
    if "ts" in table:
        times = pd.to_datetime(table.ts)
        clock = ((times - times[0]) // pd.Timedelta(seconds=1)).to_numpy()
    y = table.label.to_numpy()
    x = table.drop(columns=["ts", "label"], errors="ignore")
    for name in [*x.select_dtypes(exclude="number"), *recipe.codes]:
        x[name] = x[name].astype("category")
    if has_features:
        made = {f"f{at}": values for at, values in enumerate(hand_made(table, clock, recipe))}
        x = x.drop(columns=list(recipe.replaced_ids)).join(pd.DataFrame(made))

    answers = []
    for now in range(recipe.first_training, clock[-1] + 1, recipe.retrain_every):
        known, first, end = clock.searchsorted(
            [now - recipe.delay, now, now + recipe.retrain_every]
        )
        if end > first:
            trees = lightgbm.train(PARAMETERS, lightgbm.Dataset(x[:known], y[:known]), ROUNDS)
            answers.append(trees.predict(x[first:end], num_threads=1))
    probabilities = np.concatenate(answers)
    return probabilities, y[-len(probabilities) :]
