"""Says what has happened to a feature, from the signals that rose and its latest block."""

from math import exp, log
from typing import NamedTuple

import numpy as np

from icsl_stream.drift.bins import BINS
from icsl_stream.drift.block import FAR, FAR_ABOVE, FAR_BELOW, MISSING, PRESENT, REPEATS, UNKNOWN
from icsl_stream.drift.finding import Finding
from icsl_stream.drift.moments import Level
from icsl_stream.drift.notice import from_to, percent
from icsl_stream.drift.rates import Rise

ABSENT = 0.005  # a feature with fewer values than this was not there
UNIT_FACTOR, WANDERING_FACTOR = 1.9, 8


class Numbers(NamedTuple):
    usual: Level
    now: Level
    edges: np.ndarray


class Case(NamedTuple):
    name: str
    rises: list[Rise]  # the strongest first
    latest: np.ndarray  # each signal's rate in the latest block, which is wholly after the change
    wanders: bool  # then it takes more to call a change a fault
    numbers: Numbers | None  # None for text

    def finding(self) -> Finding:
        by_signal = {rise.signal: rise for rise in self.rises}
        if rise := by_signal.get(MISSING) or by_signal.get(PRESENT):
            return self._gaps(rise)
        rise = by_signal.get(REPEATS)
        if rise and self._is_stuck(rise):
            return self._share("stuck", rise, "looks stuck: values that repeat the last")
        if rise := by_signal.get(UNKNOWN):
            return self._share("new_categories", rise, "has new categories: their share")
        far = [rise for rise in self.rises if rise.signal in FAR]
        if not (rise := next((rise for rise in far + self.rises if rise.signal < REPEATS), None)):
            return self._share("repeats", self.rises[0], "varies less: values that repeat the last")
        if not self.numbers:
            return self._share("mix", rise, "has another mix of categories: one group of them")
        return self._unit(rise, *self.numbers[:2]) or self._shift(rise, *self.numbers)

    def _is_stuck(self, repeats: Rise) -> bool:
        """Each gap breaks a row of repeats. A flag that wanders is often down for a block."""
        is_constant = self.latest[REPEATS] > 0.98 - 1.5 * self.latest[MISSING]
        return bool(is_constant) and (not self.wanders or repeats.before < 0.5)

    def _share(self, change: str, rise: Rise, words: str) -> Finding:
        now = max(rise.now, float(self.latest[rise.signal]))  # a run's first block is diluted
        words = f"{words} {from_to(rise.before, now)}"
        return Finding(self.name, change, round(rise.before, 4), round(now, 4), words, rise)

    def _gaps(self, rise: Rise) -> Finding:
        before = round(rise.before if rise.signal == PRESENT else 1 - rise.before, 4)
        now = round(float(self.latest[PRESENT]), 4)
        if before < ABSENT:
            return Finding(self.name, "added", before, now, f"is new, in {now:.0%} of events", rise)
        if now == 0 and before > 0.5:
            words = f"is gone, from {before:.0%} of events"
            return Finding(self.name, "removed", before, now, words, rise)
        words = f"is missing in {percent(1 - now)} of events, against {percent(1 - before)} before"
        return Finding(self.name, "missing", 1 - before, 1 - now, words, rise)

    def _unit(self, rise: Rise, usual: Level, now: Level) -> Finding | None:
        """A factor moves the logarithms, and leaves their spread and the signs alone."""
        moved = now.log_mean - usual.log_mean
        if not usual.log_sd or not now.log_sd or abs(now.negative - usual.negative) > 0.2:
            return None
        reshaped = abs(log((now.log_sd + 1e-3) / (usual.log_sd + 1e-3)))
        least = max(log(WANDERING_FACTOR), 2 * usual.log_sd) if self.wanders else log(UNIT_FACTOR)
        most_reshaped = abs(moved) / 2 if self.wanders else min(abs(moved) / 2, 0.5)
        if not least < abs(moved) < 150 or reshaped > most_reshaped:
            return None
        size = (
            f"{float(f'{exp(abs(moved)):.2g}'):,.10g} times {'larger' if moved > 0 else 'smaller'}"
        )
        words = f"is about {size}, as if its unit had changed"
        sizes = exp(usual.log_mean), exp(now.log_mean)
        return Finding(self.name, "unit", *sizes, words, rise, {"factor": exp(moved)})

    def _shift(self, rise: Rise, usual: Level, now: Level, edges: np.ndarray) -> Finding:
        moved = now.mean - usual.mean
        if abs(moved) > 0.3 * max(usual.sd, now.sd / 2):
            before, after = _apart(usual.mean, now.mean)
            words = f"{'rose' if moved > 0 else 'fell'} from a mean of {before} to {after}"
            more = {"sd": round(moved / usual.sd, 2)} if usual.sd > 1e-6 * abs(moved) else {}
            words += f" ({more['sd']:+,.1f} sd)" if more else ""
            return Finding(self.name, "shift", usual.mean, now.mean, words, rise, more)
        place = _place(rise.signal, edges.tolist(), usual.mean)
        return self._share("spread", rise, f"is spread differently: the share of values {place}")


def _place(signal: int, edges: list[float], mean: float) -> str:
    if signal in (0, FAR_BELOW):
        return f"below {_apart(mean, edges[signal or 1])[1]}"
    if signal in (BINS - 1, FAR_ABOVE):
        return f"above {_apart(mean, edges[signal])[1]}"
    return "between {} and {}".format(*_apart(edges[signal], edges[signal + 1]))


def _apart(a: float, b: float) -> tuple[str, str]:
    """
    >>> _apart(1019.62, 1024.4), _apart(0.012345, 250000)
    (('1019.6', '1024.4'), ('0.0123', '250000'))
    """
    digits = next((n for n in range(2, 15) if abs(a - b) * 10 ** (n - 2) >= abs(a)), 15)
    first, second = (f"{float(f'{value:.{max(3, digits)}g}'):.15g}" for value in (a, b))
    return first, second
