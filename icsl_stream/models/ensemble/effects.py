"""An online logistic regression with a random effect for each category, such as each terminal.

Every effect has a Gaussian belief, which each label updates by assumed density filtering, as in
Graepel et al., "Web-Scale Bayesian Click-Through Rate Prediction" (2010). The effects of a column
share a prior variance, which is learned too, so a column that tells nothing fades out. It needs far
fewer labels of a rare class than trees do, and uses each one at once.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from icsl_stream.compiled import compiled, inner
from icsl_stream.features.history.counting import mixed
from icsl_stream.features.history.layout import MAX_CLASSES, Layout
from icsl_stream.memory.long_memory import Sample
from icsl_stream.models.ensemble.stack import Member, write_scores

# These were chosen on the benchmark streams.
FIRST_VARIANCE = 0.2  # of a column's effects, in squared log odds
VARIANCE_RANGE = 1e-3, 12.0
VARIANCE_DOUBT = 0.4, 12.0  # the Fisher information of its logarithm: at first, and at most
EFFECT_DRIFT = 1e-3  # the variance that an effect gains for each unit of information
BIAS_DRIFT = 1e-3
BINS_PER_DOUBLING = 3  # of an amount
MAX_COLUMNS = 40
PAIRED_COLUMNS = 4
LEAST_MAJORITY = 0.5  # without such a class, "the commonest or not" is no useful question

WAYS = 4  # an effect can take one of so many places in the table, and evicts the least informed
PLACES_PER_ROW = 8
TABLE_BITS = 12, 20
_EXACT, _BINNED, _FLOORED = range(3)  # how a value becomes a category
HOUR_AND_WEEKDAY = 2  # the first values of a history vector, which follow the columns as inputs


class _Filter(NamedTuple):
    """The beliefs, and what the last step has found of them."""

    groups: np.ndarray
    tags: np.ndarray
    beliefs: np.ndarray  # per place: precision times mean, and precision
    priors: np.ndarray  # per group: its variance, and the doubt of that
    bias: np.ndarray  # its mean and its variance
    commonest: int
    places: np.ndarray  # per group, like the next two
    means: np.ndarray
    variances: np.ndarray


class _Classes(NamedTuple):
    """How the log odds become scores."""

    log_shares: np.ndarray  # per slot, among the classes but the commonest
    slots: np.ndarray
    odds: np.ndarray  # per slot, for the last event
    first_score: int  # its place in a history vector


class Effects:
    """Predicts whether an event is of another class than the commonest.

    Nothing of it is stored. It is made by going through the long memory, and then follows the
    labels as they come.
    """

    def __init__(self, sample: Sample, class_counts: np.ndarray, layout: Layout) -> None:
        rows = sample.rows
        commonest = int(class_counts.argmax())
        others = np.where(np.arange(MAX_CLASSES) == commonest, 0, class_counts + 0.01)
        log_shares = np.log(others / others.sum() + (others == 0))[: len(layout.classes)]
        self._classes = _Classes(
            log_shares, np.arange(len(log_shares)), np.zeros(len(log_shares)), layout.input_count
        )
        groups = _groups(rows["x"], layout)
        bits = int(np.clip((PLACES_PER_ROW * len(rows)).bit_length(), *TABLE_BITS))
        self._filter = _Filter(
            groups,
            np.zeros(1 << bits, np.uint32),
            np.zeros((1 << bits, 2), np.float32),
            np.tile([FIRST_VARIANCE, VARIANCE_DOUBT[0]], (len(groups), 1)),
            np.array([0.0, 4.0]),
            commonest,
            np.zeros(len(groups), np.int64),
            np.zeros(len(groups)),
            np.zeros(len(groups)),
        )
        offsets = np.log(np.exp(sample.offsets) @ others / others.sum())
        self.learn(rows, offsets - sample.offsets[:, commonest])

    @staticmethod
    def suits(class_counts: np.ndarray) -> bool:
        return bool(LEAST_MAJORITY * class_counts.sum() <= class_counts.max() < class_counts.sum())

    def learn(self, rows: np.ndarray, offsets: np.ndarray) -> None:
        """Take rows of the long memory, each with what must be added to its log odds."""
        _follow(
            self._filter,
            self._classes,
            np.array(rows["x"], order="C"),
            np.array(rows["history"][:, :HOUR_AND_WEEKDAY], np.float32, order="C"),
            np.zeros(len(rows), bool),
            rows["slot"].astype(int),
            offsets,
            np.empty((0, 0), np.float32),
        )

    def follow(
        self,
        x: np.ndarray,
        times: np.ndarray,
        is_event: np.ndarray,
        slots: np.ndarray,
        history: np.ndarray,
    ) -> None:
        """Go through events and labels in order, and write the events' scores into `history`.

        The other arrays have a row for each step. A row of `times` starts with the hour and the
        weekday. A step is a label unless its slot is negative.
        """
        _follow(self._filter, self._classes, x, times, is_event, slots, np.zeros(len(x)), history)

    def size_bytes(self) -> int:
        return self._filter.tags.nbytes + self._filter.beliefs.nbytes


def _groups(x: np.ndarray, layout: Layout) -> np.ndarray:
    """[groups, 3]: a column, how it is read, and the other column of a pair or -1."""
    newest = np.sort(np.nan_to_num(x[-4000:], nan=-np.inf), axis=0)
    distinct = 1 + (newest[1:] != newest[:-1]).sum(0)
    ranked = [at for at in np.argsort(-distinct, kind="stable").tolist() if distinct[at] > 1]
    ranked = ranked[:MAX_COLUMNS]
    categories = [at for at in ranked if layout.columns[at].is_category]
    groups = [(at, _EXACT, -1) for at in categories]
    groups += [(at, _BINNED, -1) for at in ranked if layout.columns[at].is_amount]
    paired = [at for at in categories[:PAIRED_COLUMNS] if distinct[at] > 2]
    groups += [(first, _EXACT, second) for first, second in combinations(paired, 2)]
    groups += [(x.shape[1], _FLOORED, -1), (x.shape[1] + 1, _EXACT, -1)]
    return np.array(groups)


@compiled
def _follow(
    state: _Filter,
    classes: _Classes,
    x: np.ndarray,
    times: np.ndarray,
    is_event: np.ndarray,
    slots: np.ndarray,
    offsets: np.ndarray,
    history: np.ndarray,
) -> None:
    event = 0
    for step in range(len(x)):
        if not is_event[step] and slots[step] < 0:
            continue
        odds, variance = _believed(state, x[step], times[step], slots[step] >= 0)
        if is_event[step]:
            for slot in range(len(classes.odds)):
                classes.odds[slot] = odds + classes.log_shares[slot]
            classes.odds[state.commonest] = 0
            scores = history[event, classes.first_score :]
            write_scores(classes.odds, classes.slots, Member.EFFECTS.value, scores)
            event += 1
        if slots[step] >= 0:
            _update(state, odds + offsets[step], variance, 1.0 * (slots[step] != state.commonest))


@inner
def _believed(
    state: _Filter, x: np.ndarray, time: np.ndarray, is_label: bool
) -> tuple[float, float]:
    """The mean and the variance of the sum of a row's effects. A label adds its categories."""
    groups, places, beliefs = state.groups, state.places, state.beliefs
    for group in range(len(groups)):
        column, reading, partner = groups[group]
        value = x[column] if column < len(x) else float(time[column - len(x)])
        hashed = _category(group, value, reading)
        if partner >= 0:
            hashed = mixed(hashed, x[partner])
        places[group] = _place(hashed, state.tags, beliefs, is_label)
    total, variance = state.bias
    for group, place in enumerate(places):
        weighted, precision = (0.0, 0.0) if place < 0 else (beliefs[place, 0], beliefs[place, 1])
        state.variances[group] = 1 / (1 / state.priors[group, 0] + precision)
        state.means[group] = weighted * state.variances[group]
        total += state.means[group]
        variance += state.variances[group]
    return total, variance


@inner
def _update(state: _Filter, total: float, variance: float, target: float) -> None:
    """Learn the label of the row that `_believed` has just looked at."""
    beliefs, priors, bias = state.beliefs, state.priors, state.bias
    means, variances = state.means, state.variances
    mode = total  # of the belief about the sum of all effects, given the label
    chance = before = _logistic(total)
    for _ in range(3):
        mode += (target - chance - (mode - total) / variance) / (
            chance * (1 - chance) + 1 / variance
        )
        chance = _logistic(mode)
    information = max(chance * (1 - chance), 1e-9)
    slope = (mode - total) / variance
    curvature = information / (1 + information * variance)
    bias[0] += bias[1] * slope
    bias[1] += BIAS_DRIFT * information - bias[1] ** 2 * curvature
    for group, place in enumerate(state.places):
        gained = curvature / (1 - variances[group] * curvature)
        precision = beliefs[place, 1] + gained
        precision /= 1 + EFFECT_DRIFT * gained * precision
        mean = means[group] + variances[group] * slope
        beliefs[place, 0] = mean * (1 / priors[group, 0] + precision)
        beliefs[place, 1] = precision
        priors[group, 0], priors[group, 1] = _learned_prior(
            priors[group, 0], priors[group, 1], means[group] * variances[group], target, before
        )


@inner
def _logistic(odds: float) -> float:
    return 1 / (1 + np.exp(-odds))


@inner
def _category(group: int, value: float, reading: int) -> np.uint64:
    if reading == _FLOORED:
        value = np.floor(value)
    elif reading == _BINNED and value:
        value = np.sign(value) * (4000 + np.floor(BINS_PER_DOUBLING * np.log2(abs(value))))
    return mixed(np.uint64(group + 2) << np.uint64(8), value)


@inner
def _place(hashed: np.uint64, tags: np.ndarray, beliefs: np.ndarray, is_added: bool) -> int:
    """Where a category's belief is, or -1 if it has none and is not to be added."""
    tag = np.uint32(hashed >> np.uint64(32)) | np.uint32(1)
    weakest = first = int(np.int64(hashed & np.uint64(len(tags) - WAYS)))
    for place in range(first, first + WAYS):
        if tags[place] == tag:
            return place
        if beliefs[place, 1] < beliefs[weakest, 1]:
            weakest = place
    if not is_added:
        return -1
    tags[weakest] = tag
    beliefs[weakest, 0] = beliefs[weakest, 1] = 0
    return weakest


@inner
def _learned_prior(
    variance: float, doubt: float, leverage: float, target: float, chance: float
) -> tuple[float, float]:
    """One Newton step on the log loss, for the logarithm of a group's variance."""
    change = leverage / variance  # of the log odds, for a unit of that logarithm
    gradient = (target - chance) * change
    gained = (gradient**2 + chance * (1 - chance) * change**2) / 2
    doubt = min(doubt + gained, VARIANCE_DOUBT[1])
    step = gradient / doubt
    factor = 1 + step if step > 0 else 1 / (1 - step)  # about exp(step), and much quicker
    return min(max(variance * factor, VARIANCE_RANGE[0]), VARIANCE_RANGE[1]), doubt
