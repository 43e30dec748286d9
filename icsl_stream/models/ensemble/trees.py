"""Gradient-boosted trees from LightGBM, fitted to a sample of the long memory."""

import numpy as np
from msgspec import Struct

from icsl_stream.features.dates import CALENDAR, DAY_S, YEAR_DAYS
from icsl_stream.features.history.layout import LABEL_COUNT, OWNER_SHIFT, Layout
from icsl_stream.memory.long_memory import Sample

# These were chosen on the benchmark streams. Larger or slower-learning forests did no better.
SETTINGS = {
    "num_leaves": 15,
    "min_child_samples": 20,
    "reg_lambda": 10,
    "colsample_bytree": 0.4,
    "max_bin": 127,
    "max_delta_step": 8,  # a leaf of a very rare class would overshoot
    "bin_construct_sample_cnt": 5000,
    "enable_bundle": False,
    "num_threads": 1,
    "deterministic": True,
    "force_row_wise": True,
    "is_enable_sparse": False,
    "verbose": -1,
}
ROUNDS_OF_TWO, ROUNDS_OF_MORE = 70, 20
OF_TWO_CLASSES = {"objective": "binary", "learning_rate": 0.12, "num_iterations": ROUNDS_OF_TWO}
OF_MORE_CLASSES = {
    "objective": "multiclass",
    "learning_rate": 0.2,
    "num_iterations": ROUNDS_OF_MORE,
    "max_bin": 63,
}
NARROW_FITS = 3  # after a fit to all inputs, so many take only the best
NARROW_INPUTS = 40
MAX_CELLS = 6_000_000  # of a sample, which bounds the time of a fit
CLASS_ROWS = 8000, 20_000  # the least and the most that a sample takes of a common class
ROWS_PER_RARE_ROW = 40
ROWS_TO_JUDGE_KEY = 100  # not of the commonest class, and with the key's history
_SEASON = CALENDAR.index("season")


class Trees(Struct, array_like=True):
    """A fitted forest. It is stored in LightGBM's text format."""

    text: str
    codes: np.ndarray  # of its inputs, in the layouts' terms
    slots: np.ndarray  # of its classes
    base: np.ndarray  # their log shares, from which the trees start
    gains: np.ndarray  # per input
    worth: dict[int, float]  # by a key's id, the gain of its features where it is present
    narrow_fits: int  # in a row up to this one; see `chosen_inputs`


def class_rows(counts: np.ndarray, layout: Layout) -> int:
    """How many rows of each class a fit should have at most, given how many there are."""
    counts = counts[counts > 0] if counts.any() else counts
    wanted = np.clip(ROWS_PER_RARE_ROW * (counts.sum() - counts.max()), *CLASS_ROWS)
    affordable = MAX_CELLS / (len(layout.columns) + layout.input_count)
    common = max(1, (counts > wanted / len(counts)).sum())
    return int(min(wanted, affordable / common, 2 * CLASS_ROWS[1] / common))


def chosen_inputs(last: Trees | None) -> np.ndarray | None:
    """The codes of the inputs that the last trees gained most from, or None if all are due."""
    if not last or last.narrow_fits >= NARROW_FITS:
        return None
    return last.codes[np.argsort(-last.gains, kind="stable")[:NARROW_INPUTS]]


def fit_cost(counts: np.ndarray, layout: Layout) -> float:
    """About what a fit costs on average, in rows times inputs times trees."""
    classes = np.count_nonzero(counts)
    trees = ROUNDS_OF_TWO if classes <= 2 else ROUNDS_OF_MORE * classes
    inputs = len(layout.columns) + layout.input_count
    inputs += NARROW_FITS * min(inputs, NARROW_INPUTS)
    return counts.clip(max=class_rows(counts, layout)).sum() * trees * inputs / (1 + NARROW_FITS)


def fit_trees(sample: Sample, layout: Layout, seed: int, last: Trees | None) -> Trees | None:
    """None if the sample has one class, or no input that varies. It runs without the GIL."""
    import lightgbm  # slow to import

    rows = sample.rows
    slots, y = np.unique(rows["slot"], return_inverse=True)
    features = rows["history"][:, : layout.input_count]
    inputs = np.concatenate([rows["x"], features], axis=1, dtype=np.float32)
    codes = input_codes(layout)
    is_useful = np.fmax.reduce(inputs) > np.fmin.reduce(inputs)
    is_useful |= np.isnan(inputs).any(0) & ~np.isnan(inputs).all(0)
    # Within its first year, the season would only tell the trees how old a row is.
    is_useful &= (codes != _SEASON) | (np.ptp(rows["time_ms"]) > 1000 * DAY_S * YEAR_DAYS)
    if (chosen := chosen_inputs(last)) is not None:
        is_useful &= np.isin(codes, chosen)
    if len(slots) < 2 or not is_useful.any():
        return None

    offsets = sample.offsets[:, slots]
    base = np.log(np.bincount(y, np.exp(-offsets[np.arange(len(y)), y])))
    start = base + offsets
    if len(slots) == 2:
        task, start = OF_TWO_CLASSES, start[:, 1] - start[:, 0]
    else:
        task = OF_MORE_CLASSES | {"num_class": len(slots)}
    data = lightgbm.Dataset(inputs[:, is_useful], y, init_score=start)
    settings = SETTINGS | task | {"seed": seed % (1 << 30), "feature_pre_filter": False}
    booster = lightgbm.train(settings, data, keep_training_booster=True)

    gains = booster.feature_importance("gain")
    text = booster.model_to_string()
    if last and chosen is not None:
        return Trees(text, codes[is_useful], slots, base, gains, last.worth, last.narrow_fits + 1)
    is_rare = y != np.bincount(y).argmax()
    worth = {}
    for key in layout.keys:
        is_counted = codes == (key.id << OWNER_SHIFT) + LABEL_COUNT
        is_present = ~np.isnan(inputs[:, is_counted][is_rare]).all(1)
        if is_present.sum() >= ROWS_TO_JUDGE_KEY:
            own = codes[is_useful] >> OWNER_SHIFT == key.id
            worth[key.id] = float(gains[own].sum() / is_present.mean())
    return Trees(text, codes[is_useful], slots, base, gains, worth, 0)


def input_codes(layout: Layout) -> np.ndarray:
    """The inputs are the layout's columns, and then its history features."""
    return np.concatenate([layout.column_codes, layout.codes[: layout.input_count]])
