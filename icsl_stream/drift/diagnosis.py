"""Says what has happened to a feature, from the signals that rose and its latest block."""

from math import exp, log
from typing import NamedTuple

import numpy as np

from icsl_stream.drift.bins import BINS, FENCE_SD
from icsl_stream.drift.block import FAR, FAR_ABOVE, FAR_BELOW, MISSING, PRESENT, REPEATS, UNKNOWN
from icsl_stream.drift.finding import Finding, Outage
from icsl_stream.drift.moments import Level
from icsl_stream.drift.notice import from_to, percent
from icsl_stream.drift.rates import RateRise

ABSENT = 0.005  # a feature with fewer values than this was not there
UNIT_FACTOR, WANDERING_FACTOR = 1.9, 8
NEAR_ZERO_LOG_SD = 0.5  # values whose logarithms spread more than this come near 0


class Numbers(NamedTuple):
    usual: Level
    now: Level
    values: int  # the latest ones, which `now` is over
    edges: np.ndarray


def is_constant(rates: np.ndarray) -> bool:
    """Whether a column with these rates keeps one value. Each gap breaks a row of repeats."""
    return bool(rates[REPEATS] > max(0.98 - 1.5 * rates[MISSING], 0.25))


class Case(NamedTuple):
    """The rises of one column, and what is needed to put them into words."""

    name: str
    rises: list[RateRise]  # the strongest first
    usual: np.ndarray  # each signal's rate
    latest: np.ndarray  # each signal's rate in the latest block
    trials: np.ndarray  # and its trials there
    is_over: bool  # the change came and went. Otherwise the latest block is wholly after it
    wanders: bool  # then it takes more to call a change a fault
    numbers: Numbers | None  # None for text

    def finding(self) -> Finding:
        by_signal = {rise.signal: rise for rise in self.rises}
        if rise := by_signal.get(MISSING) or by_signal.get(PRESENT):
            return self._gaps(rise)
        repeats = by_signal.get(REPEATS)
        found = self._values(repeats, by_signal.get(UNKNOWN))
        if repeats and found.change != "new_categories" and self._is_stuck_outage(repeats):
            return found._replace(outage="stuck")
        return found._replace(outage=self._scale_outage(found))

    def _values(self, repeats: RateRise | None, unknown: RateRise | None) -> Finding:
        if repeats and self._is_fault(repeats) and is_constant(self.latest):
            return self._share("stuck", repeats, "looks stuck: values that repeat the last")
        if unknown:
            return self._share("new_categories", unknown, "has new categories: their share")
        far = [rise for rise in self.rises if rise.signal in FAR]
        rise = next((rise for rise in far + self.rises if rise.signal < REPEATS), self.rises[0])
        if repeats and (rise is repeats or self.is_over):
            return self._share("repeats", repeats, "varies less: values that repeat the last")
        if not self.numbers:
            return self._share("mix", rise, "has another mix of categories: one group of them")
        if self.is_over:
            return self._spread(rise, self.numbers)
        return self._unit(rise, self.numbers) or self._shift(rise, self.numbers)

    def _is_fault(self, rise: RateRise) -> bool:
        """A flag that wanders is often down for a block, and a sparse feature often absent."""
        return not self.wanders or rise.before < 0.5

    def _now(self, rise: RateRise) -> tuple[float, int]:
        """The rate, and the latest trials that it is over. A run's first block is diluted."""
        latest, trials = self.latest.item(rise.signal), round(self.trials.item(rise.signal))
        return (latest, trials) if latest > rise.now else (rise.now, rise.trials)

    def _share(self, change: str, rise: RateRise, words: str) -> Finding:
        now, values = self._now(rise)
        words = f"{words} {from_to(rise.before, now)} over its last {values:,} values"
        return Finding(self.name, change, round(rise.before, 4), round(now, 4), values, words, rise)

    def _gaps(self, rise: RateRise) -> Finding:
        rate, events = self._now(rise)
        before, now = (rise.before, rate) if rise.signal == PRESENT else (1 - rise.before, 1 - rate)
        last = f"of the last {events:,} events"
        if before < ABSENT:
            change, words = "added", f"is new, in {now:.0%} {last}"
        elif now == 0 and before > 0.5:
            change, words = "removed", f"is gone, from {before:.0%} of events to none {last}"
        else:
            before, now = 1 - before, 1 - now
            change = "missing"
            words = f"is missing in {percent(now)} {last}, against {percent(before)} before"
        found = Finding(self.name, change, round(before, 4), round(now, 4), events, words, rise)
        is_outage = rise.signal == MISSING and self._is_fault(rise)
        return found._replace(outage="missing" if is_outage else None)

    def _unit(self, rise: RateRise, numbers: Numbers) -> Finding | None:
        """A factor moves the logarithms, and leaves their spread and the signs alone."""
        usual, now, values, _ = numbers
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
        words = f"is about {size} over its last {values:,} values, as if its unit had changed"
        sizes = exp(usual.log_mean), exp(now.log_mean)
        return Finding(self.name, "unit", *sizes, values, words, rise, {"factor": exp(moved)})

    def _shift(self, rise: RateRise, numbers: Numbers) -> Finding:
        usual, now, values, _ = numbers
        moved = now.mean - usual.mean
        if abs(moved) <= 0.3 * max(usual.sd, now.sd / 2):
            return self._spread(rise, numbers)
        before, after = _apart(usual.mean, now.mean)
        words = f"{'rose' if moved > 0 else 'fell'} from a mean of {before} to {after}"
        more = {"sd": round(moved / usual.sd, 2)} if usual.sd > 1e-6 * abs(moved) else {}
        words += f" ({more['sd']:+,.1f} sd)" if more else ""
        words += f" over its last {values:,} values"
        return Finding(self.name, "shift", usual.mean, now.mean, values, words, rise, more)

    def _spread(self, rise: RateRise, numbers: Numbers) -> Finding:
        place = _place(rise.signal, numbers.edges.tolist(), numbers.usual.mean)
        return self._share("spread", rise, f"is spread differently: the share of values {place}")

    def _is_stuck_outage(self, repeats: RateRise) -> bool:
        """A number that wanders down to 0 may rest there, as sunlight does every night."""
        if self.wanders and self.numbers:
            usual, now = self.numbers.usual, self.numbers.now
            if abs(now.mean) < usual.sd and abs(usual.mean) < FENCE_SD * usual.sd:
                return False
        return self._is_fault(repeats)

    def _scale_outage(self, found: Finding) -> Outage | None:
        """Whether the numbers are in another unit, or may have been for a part of a block.

        Seasons can look much like that. A value that seldom changes, such as the hour, jumps
        by any factor, and one that wanders may pass through 0 or start again from it.
        """
        rise, is_unit = found.rise, found.change == "unit"
        if not self.numbers or self.usual[REPEATS] > 0.5 or not (is_unit or rise.signal in FAR):
            return None
        moved = self.numbers.now.log_mean - self.numbers.usual.log_mean
        is_larger = moved > 0 if is_unit else rise.signal == FAR_ABOVE
        if self.wanders:
            is_huge = abs(moved) > self.latest[rise.signal] * log(WANDERING_FACTOR)
            nears_zero = self.numbers.usual.log_sd > NEAR_ZERO_LOG_SD
            if not (is_unit or is_huge or self.is_over) or (nears_zero and not is_larger):
                return None
        return "larger" if is_larger else "smaller"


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
