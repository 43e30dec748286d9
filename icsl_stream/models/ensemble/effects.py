"""An online logistic regression with a random effect for each category, such as each terminal.

Every effect has a Gaussian belief, which each label updates by assumed density filtering, as in
Graepel et al., "Web-Scale Bayesian Click-Through Rate Prediction" (2010). The effects of a column
share a prior variance, which is learned too, so a column that tells nothing fades out. It needs far
fewer labels of a rare class than trees do, and uses each one at once.
"""

from itertools import combinations

import numpy as np

from icsl_stream.compiled import compiled
from icsl_stream.features.history.counting import mixed
from icsl_stream.features.history.layout import MAX_CLASSES, Layout
from icsl_stream.memory.long_memory import Sample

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


class Effects:
    """Predicts whether an event is of another class than the commonest.

    Nothing of it is stored. It is made by going through the long memory, and then follows the
    labels as they come.
    """

    def __init__(self, sample: Sample, class_counts: np.ndarray, layout: Layout) -> None:
        rows = sample.rows
        self._commonest = commonest = int(class_counts.argmax())
        others = np.where(np.arange(MAX_CLASSES) == commonest, 0, class_counts + 0.01)
        self._log_shares = np.log(others / others.sum() + (others == 0))
        self._groups = _groups(rows["x"], layout)
        bits = int(np.clip((PLACES_PER_ROW * len(rows)).bit_length(), *TABLE_BITS))
        self._tags = np.zeros(1 << bits, np.uint32)
        self._beliefs = np.zeros((1 << bits, 2), np.float32)  # precision times mean, and precision
        self._priors = np.tile([FIRST_VARIANCE, VARIANCE_DOUBT[0]], (len(self._groups), 1))
        self._bias = np.array([0.0, 4.0])  # its mean and its variance

        offsets = np.log(np.exp(sample.offsets) @ others / others.sum())
        offsets -= sample.offsets[:, commonest]
        self._run(rows["x"], rows["history"], np.zeros(len(rows), bool), rows["slot"], offsets)

    @staticmethod
    def suits(class_counts: np.ndarray) -> bool:
        return bool(LEAST_MAJORITY * class_counts.sum() <= class_counts.max() < class_counts.sum())

    def follow(
        self, x: np.ndarray, history: np.ndarray, is_event: np.ndarray, slots: np.ndarray
    ) -> np.ndarray:
        """Go through events and labels in order, and return log odds [events, MAX_CLASSES].

        A step is a label unless its slot is negative.
        """
        odds = self._run(x, history, is_event, slots, np.zeros(len(x)))[is_event]
        scores = odds[:, None] + self._log_shares
        scores[:, self._commonest] = 0
        return scores

    def size_bytes(self) -> int:
        return self._tags.nbytes + self._beliefs.nbytes

    def _run(
        self,
        x: np.ndarray,
        history: np.ndarray,
        is_event: np.ndarray,
        slots: np.ndarray,
        offsets: np.ndarray,
    ) -> np.ndarray:
        values = np.concatenate([x, history[:, :2]], axis=1)  # the hour and the weekday
        targets = np.where(slots < 0, -1.0, slots != self._commonest)
        steps = np.column_stack([is_event, targets, offsets])
        state = self._tags, self._beliefs, self._priors, self._bias
        return _filter(np.ascontiguousarray(values), self._groups, steps, *state)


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
def _filter(
    values: np.ndarray,
    groups: np.ndarray,
    steps: np.ndarray,
    tags: np.ndarray,
    beliefs: np.ndarray,
    priors: np.ndarray,
    bias: np.ndarray,
) -> np.ndarray:
    """A row of `steps` has whether it is an event, a label's target or -1, and an offset."""
    odds = np.zeros(len(steps))
    places = np.empty(len(groups), np.int64)
    means = np.empty(len(groups))
    variances = np.empty(len(groups))
    for step in range(len(steps)):
        is_event, target, offset = steps[step]
        if not is_event and target < 0:
            continue
        total = bias[0] + offset
        variance = bias[1]
        for group in range(len(groups)):
            hashed = _category(group, values[step, groups[group, 0]], groups[group, 1])
            if groups[group, 2] >= 0:
                hashed = mixed(hashed, values[step, groups[group, 2]])
            places[group] = _place(hashed, tags, beliefs, target >= 0)
        for group, place in enumerate(places):
            weighted, precision = (
                (0.0, 0.0) if place < 0 else (beliefs[place, 0], beliefs[place, 1])
            )
            variances[group] = 1 / (1 / priors[group, 0] + precision)
            means[group] = weighted * variances[group]
            total += means[group]
            variance += variances[group]
        odds[step] = total
        if target < 0:
            continue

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
        for group in range(len(groups)):
            place = places[group]
            gained = curvature / (1 - variances[group] * curvature)
            precision = beliefs[place, 1] + gained
            precision /= 1 + EFFECT_DRIFT * gained * precision
            mean = means[group] + variances[group] * slope
            beliefs[place, 0] = mean * (1 / priors[group, 0] + precision)
            beliefs[place, 1] = precision
            priors[group, 0], priors[group, 1] = _learned_prior(
                priors[group, 0], priors[group, 1], means[group] * variances[group], target, before
            )
    return odds


@compiled
def _logistic(odds: float) -> float:
    return 1 / (1 + np.exp(-odds))


@compiled
def _category(group: int, value: float, reading: int) -> np.uint64:
    if reading == _FLOORED:
        value = np.floor(value)
    elif reading == _BINNED and value:
        value = np.sign(value) * (4000 + np.floor(BINS_PER_DOUBLING * np.log2(abs(value))))
    return mixed(np.uint64(group + 2) << np.uint64(8), value)


@compiled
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


@compiled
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
