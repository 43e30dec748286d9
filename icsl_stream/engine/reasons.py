"""Why a prediction came out as it did, for any model."""

from collections import defaultdict
from collections.abc import Callable

import numpy as np

from icsl_stream.engine.stream_memory import StreamMemory
from icsl_stream.memory.rows import Rows, widened
from icsl_stream.memory.sampling import spread_sample
from icsl_stream.messages.outputs import Neighbour, Reasons
from icsl_stream.models.builtin.fits import SAMPLE_ROWS
from icsl_stream.models.builtin.geometry import relevance, strongest
from icsl_stream.models.builtin.inputs import Inputs
from icsl_stream.models.builtin.scaling import Scaling
from icsl_stream.models.protocol import Context
from icsl_stream.threads import one_thread

LISTED = 5  # neighbours, and features
MAX_INPUTS = 64  # that count in a distance
MAX_TRIED = 32  # columns, as each costs the model a query

# Given vectors and history vectors, the probability for each of the class that was published.
Chance = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Explainer:
    """Finds a prediction's reasons: the nearest remembered rows, and the features that matter most.

    It serves one context. Inputs count in a distance by how much they tell of the class.
    """

    @one_thread
    def __init__(self, context: Context) -> None:
        self.context = context
        inputs = Inputs.choose(context)
        sample = context.rows[spread_sample(np.arange(len(context.rows)), SAMPLE_ROWS)]
        values = inputs(sample.x)
        scaling = Scaling.fit(values, values[:0])
        telling = relevance(scaling(values), sample.y)
        kept = strongest(telling, MAX_INPUTS)
        self._inputs = inputs.only(kept)
        self._scaling = scaling.only(kept)
        self._weights = np.sqrt(telling[kept] / telling[kept].sum(), dtype=np.float32)
        self.points = self._place(context.rows.x)
        # Text first, since a column of many rare categories can tell much and have no input.
        self._promise = np.where(context.is_text, np.median(telling) if len(telling) else 0, 0.0)
        np.maximum.at(self._promise, inputs.column, telling)

    def reasons(
        self,
        memory: StreamMemory,
        x: np.ndarray,
        history: np.ndarray,
        history_names: dict[int, str],
        chance: Chance,
    ) -> Reasons:
        """`history_names` has the values of the history vector that are worth trying, by place."""
        x = widened(x[None], self.context.rows.x.shape[1])[0]
        features = self._features(memory, x, history, history_names, chance)
        return Reasons(self._neighbours(memory, x), features)

    def _neighbours(self, memory: StreamMemory, x: np.ndarray) -> list[Neighbour]:
        old = self.context.rows
        fresh = Rows.of(memory.fresh)
        point = self._place(x[None])
        steps = self.points - point, self._place(fresh.x) - point
        apart = np.sqrt(np.concatenate([np.einsum("ij,ij->i", each, each) for each in steps]))
        y = np.append(old.y, fresh.y)
        last = min(LISTED, len(apart)) - 1
        near = np.flatnonzero(apart <= np.partition(apart, last)[last])[::-1]
        nearest = near[apart[near].argsort(kind="stable")[:LISTED]]  # of a tie, the newest
        sources = memory.sources(np.append(old.index, fresh.index)[nearest].tolist())
        return [
            Neighbour(source.id, memory.classes.values[y[at]], round(float(apart[at]), 4))
            for source, at in zip(sources, nearest.tolist(), strict=True)
        ]

    def _features(
        self,
        memory: StreamMemory,
        x: np.ndarray,
        history: np.ndarray,
        history_names: dict[int, str],
        chance: Chance,
    ) -> dict[str, float]:
        """By how much the probability would fall if the feature were missing."""
        held = np.flatnonzero(~np.isnan(x[: len(self._promise)]))
        tried = held[strongest(self._promise[held], MAX_TRIED)]
        names = [memory.columns.known[column][0] for column in tried.tolist()]
        names += history_names.values()
        variants = x[None].repeat(1 + len(names), 0)
        variants[1 + np.arange(len(tried)), tried] = np.nan
        histories = history[None].repeat(len(variants), 0)
        histories[np.arange(1 + len(tried), len(variants)), list(history_names)] = np.nan
        whole, *without = chance(variants, histories).tolist()
        weights: dict[str, float] = defaultdict(float)
        for name, share in zip(names, without, strict=True):
            weights[name] += whole - share
        heaviest = sorted(weights, key=lambda name: -abs(weights[name]))[:LISTED]
        return {name: round(weights[name], 6) for name in heaviest}

    def _place(self, x: np.ndarray) -> np.ndarray:
        return self._scaling(self._inputs(x)) * self._weights
