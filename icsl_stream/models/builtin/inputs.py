"""The numbers that the built-in model's read-outs make of a stored row."""

from typing import NamedTuple

import numpy as np
from msgspec import Struct

from icsl_stream.compiled import compiled, inner
from icsl_stream.memory.rows import widened
from icsl_stream.memory.sampling import common_categories, spread_sample
from icsl_stream.models.builtin.geometry import relevance, strongest, whole_number_kinds
from icsl_stream.models.builtin.scaling import SHAPE_ROWS, log_scales
from icsl_stream.models.builtin.vector_math import arcsinh, writable
from icsl_stream.models.protocol import Context

SAMPLE_ROWS = 128
MAX_COLUMNS = 32
MAX_CANDIDATES = 64
MAX_PAIRS = 6
LEAST_RELEVANCE = 0.015


def telling_pairs(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """[2, pairs] of columns. No distance between rows could express that two of them are equal."""
    sample = spread_sample(x, SAMPLE_ROWS)
    columns = np.flatnonzero(whole_number_kinds(sample) > 2)[:MAX_COLUMNS]
    values = np.where(sample == 0, np.nan, sample)[:, columns].T  # two zeros are just sparse data
    shares = np.triu((values[:, None] == values).mean(2), 1)
    pairs = columns[np.argwhere((shares > 0.02) & (shares < 0.995))[:MAX_CANDIDATES].T]
    if not pairs.size:
        return pairs
    worth = relevance((x[:, pairs[0]] == x[:, pairs[1]]).astype(np.float32), y)
    best = strongest(worth, MAX_PAIRS)
    return pairs[:, best[worth[best] > LEAST_RELEVANCE]]


RECENT_ROWS = 300
OLDER_ROWS = 500
MAX_CATEGORIES = 32  # for one text column
MAX_INDICATORS = 400  # for all of them
FEWEST_SHARE = 0.005  # of the rows, for a category; rarer ones are left to the tallies


class InputArrays(NamedTuple):
    """`Inputs` as compiled code takes them."""

    column: np.ndarray
    origin: np.ndarray
    unit: np.ndarray
    partner: np.ndarray
    ends: tuple[int, ...]


class Inputs(Struct):
    """They come in five runs: log-scaled numbers, plain numbers, categories, matches, gaps."""

    column: np.ndarray
    origin: np.ndarray  # a category's is its code
    unit: np.ndarray  # per log-scaled number
    partner: np.ndarray  # per match, the other column
    ends: list[int]  # of the first four runs
    considered: np.ndarray  # the columns that held values at the time

    @classmethod
    def choose(cls, context: Context) -> "Inputs":
        places = np.arange(len(context.rows))
        rows = context.rows[
            np.append(spread_sample(places[:-RECENT_ROWS], OLDER_ROWS), places[-RECENT_ROWS:])
        ]
        x = rows.x
        is_text, gaps = context.is_text[: x.shape[1]], np.isnan(x).sum(0)
        held = gaps < max(1, len(x) - 1)
        numbers = np.flatnonzero(held & ~is_text)
        origin, unit = log_scales(spread_sample(x, SHAPE_ROWS)[:, numbers])
        order = np.argsort(unit == 0, kind="stable")
        texts = np.flatnonzero(held & is_text)
        most = min(MAX_CATEGORIES, max(2, MAX_INDICATORS // max(1, len(texts))))
        fewest = max(2, int(FEWEST_SHARE * len(x)))
        found = [common_categories(x[:, column], most, fewest) for column in texts]
        categories = np.repeat(texts, [len(codes) for codes in found])
        matched, partner = telling_pairs(x, rows.y)
        patchy = np.flatnonzero(held & (gaps > 1))
        return cls(
            np.concatenate([numbers[order], categories, matched, patchy]),
            np.concatenate([origin[order], *found, np.zeros(len(matched) + len(patchy))]),
            unit[unit > 0],
            partner,
            [
                int((unit > 0).sum()),
                *np.cumsum([len(numbers), len(categories), len(matched)]).tolist(),
            ],
            np.flatnonzero(held),
        )

    def __len__(self) -> int:
        return len(self.column)

    def sources(self) -> np.ndarray:
        """Per input, a number that outlasts this choice. A column's categories share one."""
        _, _, categories, matches = self.ends
        sources = self.column.copy()
        sources[categories:matches] += (1 + self.partner) << 16
        sources[matches:] = ~sources[matches:]
        return sources

    def miss_much(self, context: Context) -> bool:
        """Whether a column has become common that was absent when these were chosen."""
        others = np.delete(context.newest(RECENT_ROWS).x, self.considered, axis=1)
        return bool((np.isnan(others).mean(0) < 0.9).any())

    def only(self, chosen: np.ndarray) -> "Inputs":
        """`chosen` are in rising order."""
        logs, _, categories, matches = ends = np.searchsorted(chosen, self.ends).tolist()
        unit, partner = (
            self.unit[chosen[:logs]],
            self.partner[chosen[categories:matches] - self.ends[2]],
        )
        return Inputs(
            self.column[chosen], self.origin[chosen], unit, partner, ends, self.considered
        )

    @property
    def last_column(self) -> int:
        """The highest that any input reads, or -1."""
        return int(max(self.column.max(initial=-1), self.partner.max(initial=-1)))

    def arrays(self) -> InputArrays:
        return InputArrays(
            np.array(self.column, np.uint32),
            np.array(self.origin, float),
            np.array(self.unit, float),
            np.array(self.partner, np.uint32),
            tuple(self.ends),
        )

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """In float32, which is safe once the origin is taken off. Gaps in numbers stay NaN."""
        values = np.empty((len(x), len(self)), np.float32)
        _read_all(self.arrays(), writable(widened(x, self.last_column + 1), float), values)
        return values


@inner
def read_inputs(inputs: InputArrays, x: np.ndarray, out: np.ndarray) -> None:
    """`x` must reach to the last column."""
    logs, numbers, categories, matches = inputs.ends
    for at in range(len(out)):
        value = x[inputs.column[at]] - inputs.origin[at]
        if at < logs:
            out[at] = arcsinh(value / inputs.unit[at])
        elif at < numbers:
            out[at] = value
        elif at < categories:
            out[at] = value == 0
        elif at < matches:
            out[at] = value == x[inputs.partner[at - categories]]
        else:
            out[at] = np.isnan(value)


@compiled
def _read_all(inputs: InputArrays, x: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(x)):
        read_inputs(inputs, x[row], out[row])
