"""Places rows where distances between them mean something, with no help from a model."""

import numpy as np

from icsl_stream.memory.samples import quantiles, scrambled, spaced
from icsl_stream.messages.columns import Columns

SAMPLE_ROWS = 128
MAX_COLUMNS = 256
STEPS = 12  # of the grid, in a typical deviation
FARTHEST = 150  # typical deviations; with MAX_COLUMNS, keeps squared distances under 2**24


class Space:
    """Coordinates are small whole numbers. So float32 distances are exact, and the same rows
    stay whatever the order in which BLAS adds."""

    def __init__(self, columns: Columns) -> None:
        self._columns = columns

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """[rows, axes], at a scale that is taken from these rows."""
        is_text = np.array([is_text for _, is_text in self._columns.known[: x.shape[1]]], bool)
        sample = spaced(x, SAMPLE_ROWS)
        steps = np.diff(np.sort(sample, axis=0), axis=0)
        varies, repeats, gaps = (steps > 0).any(0), (steps == 0).any(0), np.isnan(sample).any(0)
        # Text that never repeats is an id. A constant tells something only by being absent.
        tells = np.where(varies, repeats | ~is_text, repeats & gaps)
        used = spaced(np.flatnonzero(tells), MAX_COLUMNS)
        is_number = (varies & ~is_text)[used]
        numbers, others = used[is_number], used[~is_number]
        parts = _of_numbers(x[:, numbers], sample[:, numbers]), _of_categories(x[:, others])
        return np.hstack(parts, dtype=np.float32)


def _of_numbers(x: np.ndarray, sample: np.ndarray) -> np.ndarray:
    """Medians set the scale, so a wild value does not. Far ones are drawn in, and gaps land on
    the median."""
    (centre,) = quantiles(sample, 0.5)
    deviations = np.abs(sample - centre)
    (typical,) = quantiles(np.where(deviations > 0, deviations, np.nan), 0.5)
    z = (x - centre).clip(-FARTHEST * typical, FARTHEST * typical) / typical
    return np.rint(2 * STEPS * np.arcsinh(np.where(np.isnan(z), 0, z / 2)))


def _of_categories(x: np.ndarray) -> np.ndarray:
    """Eight bits for each value, which sets two values about two deviations apart."""
    codes = scrambled(np.where(np.isnan(x), np.inf, x).view(np.uint64)).astype(np.uint8)
    return STEPS * np.unpackbits(codes, axis=1)
