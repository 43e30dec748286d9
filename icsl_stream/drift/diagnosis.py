"""Diagnoses what has happened to a feature, from the signals that rose and its latest block."""

from math import exp, log
from typing import Any, Literal, NamedTuple

import numpy as np

from icsl_stream.drift.bins import BINS, FENCE_SD
from icsl_stream.drift.block import FAR, FAR_ABOVE, FAR_BELOW, MISSING, PRESENT, REPEATS, UNKNOWN
from icsl_stream.drift.moments import Level
from icsl_stream.drift.notice import from_to, percent
from icsl_stream.drift.rates import RateRise
from icsl_stream.features.columns import Column
from icsl_stream.messages.outputs import AlertKind

SCHEMA_CHANGES = ("added", "removed", "type")
FAULTS = ("missing", "stuck", "unit", "new_categories")

# A fault that never joins the baseline, however often it recurs. "larger" and "smaller" stand for
# numbers in another unit.
Outage = Literal["missing", "stuck", "larger", "smaller", "type"]

ABSENT = 0.005  # a feature that was in a smaller share of the events than this counts as new
UNIT_FACTOR = 1.9  # the least factor that is taken for a change of unit
WANDERING_FACTOR = 8  # the same for a feature that wanders
NEAR_ZERO_LOG_SD = 0.5  # values whose logarithms spread more than this come near 0


def recurrence_key(change: str, column: int) -> str:
    """The key under which the recurrences of a change in one column are counted."""
    return f"{change} {column}"


class Finding(NamedTuple):
    """The diagnosis of one feature's change, with the text and the figures for its alert."""

    name: str
    change: str  # such as "shift", "unit" or "missing"
    before: float | str
    now: float | str
    count_now: int  # how many recent values `now` is over, or events if the feature is missing
    description: str  # the description, which follows the feature's name in a message
    rise: RateRise  # the signal that will show when the change is over
    # Further figures, which only some changes have.
    more: dict[str, float] = {}  # noqa: RUF012
    outage: Outage | None = None

    @property
    def kind(self) -> AlertKind:
        return "schema_change" if self.change in SCHEMA_CHANGES else "feature_drift"

    @property
    def group(self) -> str:
        """The name of the rate limit that applies to its alert."""
        if self.change in SCHEMA_CHANGES:
            return "schema outage" if self.outage else "schema"
        if self.outage:
            return "outage"
        is_out_of_range = self.rise.signal in FAR and self.rise.now > 0.5 and "sd" in self.more
        return "fault" if self.change in FAULTS or is_out_of_range else "move"

    @property
    def recurrence(self) -> str:
        change = self.change if self.change in SCHEMA_CHANGES + FAULTS else ""
        return recurrence_key(self.outage or change, self.rise.subject)

    def goes_with(self, other: "Finding") -> bool:
        """Whether both began together. They then share an alert, even if one is weaker."""
        return self.kind == other.kind and abs(self.rise.start - other.rise.start) <= 1

    def figures(self) -> dict[str, Any]:
        figures = {"name": self.name, "change": self.change, "before": self.before, "now": self.now}
        figures["count_now"] = self.count_now
        if not isinstance(self.now, str):
            figures["direction"] = "up" if self.now > float(self.before) else "down"
        return {
            name: float(f"{value:.7g}") if isinstance(value, float) else value
            for name, value in (figures | self.more).items()
        }


class NumericLevels(NamedTuple):
    """The level of a numeric column, usually and in its latest values."""

    usual: Level
    now: Level
    values: int  # how many values `now` is over
    edges: np.ndarray  # of its bins and fences


def is_constant(rates: np.ndarray) -> bool:
    """Whether a column with these rates [SIGNALS] keeps one value.

    The bar is lower for a column that is often missing, since each gap breaks a row of repeats.
    """
    return bool(rates[REPEATS] > max(0.98 - 1.5 * rates[MISSING], 0.25))


class Diagnosis(NamedTuple):
    """The rises of one column and its other figures, from which `finding` names the change."""

    name: str
    rises: list[RateRise]  # the strongest first
    usual: np.ndarray  # [SIGNALS]: the baseline's rates
    latest: np.ndarray  # [SIGNALS]: the rates in the latest block
    trials: np.ndarray  # [SIGNALS]: the trials in the latest block
    is_over: bool  # whether the change came and went; if not, it spans the whole latest block
    wanders: bool  # if so, it takes more to call a change a fault
    numbers: NumericLevels | None  # None for a text column

    def finding(self) -> Finding:
        by_signal = {rise.signal: rise for rise in self.rises}
        if rise := by_signal.get(MISSING) or by_signal.get(PRESENT):
            return self._of_presence(rise)
        repeats = by_signal.get(REPEATS)
        found = self._of_values(repeats, by_signal.get(UNKNOWN))
        if repeats and found.change != "new_categories" and self._is_stuck_outage(repeats):
            return found._replace(outage="stuck")
        return found._replace(outage=self._scale_outage(found))

    def _of_values(self, repeats: RateRise | None, unknown: RateRise | None) -> Finding:
        """The finding for a feature that is present as often as usual, but with other values."""
        if repeats and self._is_fault(repeats) and is_constant(self.latest):
            return self._of_rate("stuck", repeats, "looks stuck: values that repeat the last")
        if unknown:
            return self._of_rate("new_categories", unknown, "has new categories: their share")
        far = [rise for rise in self.rises if rise.signal in FAR]
        rise = next((rise for rise in far + self.rises if rise.signal < REPEATS), self.rises[0])
        if repeats and (rise is repeats or self.is_over):
            return self._of_rate("repeats", repeats, "varies less: values that repeat the last")
        if not self.numbers:
            return self._of_rate("mix", rise, "has another mix of categories: one group of them")
        if self.is_over:
            return self._of_spread(rise, self.numbers)
        return self._of_unit(rise, self.numbers) or self._of_shift(rise, self.numbers)

    def _is_fault(self, rise: RateRise) -> bool:
        """Whether the rise is abnormal even for a feature that wanders.

        A flag that wanders is often constant for a block, and a sparse feature is often absent.
        """
        return not self.wanders or rise.before < 0.5

    def _risen_rate(self, rise: RateRise) -> tuple[float, int]:
        """The risen rate, and the trials that it is over.

        The latest block's is taken if it is higher, since a run's first block is partly from before
        the change.
        """
        latest = self.latest.item(rise.signal)
        trials = round(self.trials.item(rise.signal))
        return (latest, trials) if latest > rise.now else (rise.now, rise.trials)

    def _of_rate(self, change: str, rise: RateRise, description: str) -> Finding:
        """A finding whose figures are the rise's own rates."""
        now, values = self._risen_rate(rise)
        description = f"{description} {from_to(rise.before, now)} over its last {values:,} values"
        return Finding(
            self.name, change, round(rise.before, 4), round(now, 4), values, description, rise
        )

    def _of_presence(self, rise: RateRise) -> Finding:
        """The finding for a feature that was added or removed, or is missing more often."""
        rate, events = self._risen_rate(rise)
        before, now = (rise.before, rate) if rise.signal == PRESENT else (1 - rise.before, 1 - rate)
        last = f"of the last {events:,} events"
        if before < ABSENT:
            change = "added"
            description = f"is new, in {now:.0%} {last}"
        elif now == 0 and before > 0.5:
            change = "removed"
            description = f"is gone, from {before:.0%} of events to none {last}"
        else:
            before = 1 - before
            now = 1 - now
            change = "missing"
            description = f"is missing in {percent(now)} {last}, against {percent(before)} before"
        found = Finding(
            self.name, change, round(before, 4), round(now, 4), events, description, rise
        )
        is_outage = rise.signal == MISSING and self._is_fault(rise)
        return found._replace(outage="missing" if is_outage else None)

    def _of_unit(self, rise: RateRise, numbers: NumericLevels) -> Finding | None:
        """A change of unit, if the logarithms moved while their spread and the signs did not."""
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
        description = f"is about {size} over its last {values:,} values, as if its unit had changed"
        sizes = exp(usual.log_mean), exp(now.log_mean)
        return Finding(self.name, "unit", *sizes, values, description, rise, {"factor": exp(moved)})

    def _of_shift(self, rise: RateRise, numbers: NumericLevels) -> Finding:
        usual, now, values, _ = numbers
        moved = now.mean - usual.mean
        if abs(moved) <= 0.3 * max(usual.sd, now.sd / 2):
            return self._of_spread(rise, numbers)
        before, after = _format_pair(usual.mean, now.mean)
        description = f"{'rose' if moved > 0 else 'fell'} from a mean of {before} to {after}"
        more = {"sd": round(moved / usual.sd, 2)} if usual.sd > 1e-6 * abs(moved) else {}
        description += f" ({more['sd']:+,.1f} sd)" if more else ""
        description += f" over its last {values:,} values"
        return Finding(self.name, "shift", usual.mean, now.mean, values, description, rise, more)

    def _of_spread(self, rise: RateRise, numbers: NumericLevels) -> Finding:
        place = _describe_range(rise.signal, numbers.edges.tolist(), numbers.usual.mean)
        return self._of_rate("spread", rise, f"is spread differently: the share of values {place}")

    def _is_stuck_outage(self, repeats: RateRise) -> bool:
        """Whether repeats are an outage. A feature that wanders may rest at 0, like sunlight."""
        if self.wanders and self.numbers:
            usual = self.numbers.usual
            now = self.numbers.now
            if abs(now.mean) < usual.sd and abs(usual.mean) < FENCE_SD * usual.sd:
                return False
        return self._is_fault(repeats)

    def _scale_outage(self, found: Finding) -> Outage | None:
        """Whether the numbers are in another unit, or may have been for a part of a block.

        Seasons can look much like that, so two cases are left out. A value that seldom changes,
        such as the hour, can jump by any factor. And one that wanders may pass through 0, or start
        again from it.
        """
        rise = found.rise
        is_unit = found.change == "unit"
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


def with_type_changes(findings: list[Finding], columns: list[Column]) -> list[Finding]:
    """Merges "added" and "removed" findings for one feature into a change of its type.

    A feature has one column for numbers and another for text, so a new type shows in both.
    """
    lost = {found.name for found in findings if found.change in ("removed", "missing")}
    changed = {}
    for found in findings:
        if found.change == "added" and found.name in lost:
            is_text = columns[found.rise.subject][1]
            before, now = ("numbers", "text") if is_text else ("text", "numbers")
            description = f"changed from {before} to {now} in {found.now:.0%}"
            description += f" of the last {found.count_now:,} events"
            changed[found.name] = found._replace(
                change="type", before=before, now=now, description=description, outage="type"
            )
    return [*changed.values(), *(found for found in findings if found.name not in changed)]


def _describe_range(signal: int, edges: list[float], mean: float) -> str:
    """Describes the range of values that a bin or a fence stands for."""
    if signal in (0, FAR_BELOW):
        return f"below {_format_pair(mean, edges[signal or 1])[1]}"
    if signal in (BINS - 1, FAR_ABOVE):
        return f"above {_format_pair(mean, edges[signal])[1]}"
    return "between {} and {}".format(*_format_pair(edges[signal], edges[signal + 1]))


def _format_pair(a: float, b: float) -> tuple[str, str]:
    """Formats two numbers with enough digits to tell them apart.

    >>> _format_pair(1019.62, 1024.4), _format_pair(0.012345, 250000)
    (('1019.6', '1024.4'), ('0.0123', '250000'))
    """
    digits = next((n for n in range(2, 15) if abs(a - b) * 10 ** (n - 2) >= abs(a)), 15)
    first, second = (f"{float(f'{value:.{max(3, digits)}g}'):.15g}" for value in (a, b))
    return first, second
