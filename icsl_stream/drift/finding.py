"""What has happened to one feature."""

from typing import Any, Literal, NamedTuple

from icsl_stream.drift.block import FAR
from icsl_stream.drift.rates import RateRise
from icsl_stream.features.columns import Column
from icsl_stream.messages.outputs import AlertKind

SCHEMA_CHANGES = ("added", "removed", "type")
FAULTS = ("missing", "stuck", "unit", "new_categories")

# A fault that does not become usual by coming again. Numbers in another unit are larger or smaller.
Outage = Literal["missing", "stuck", "larger", "smaller", "type"]


def habit_name(change: str, column: int) -> str:
    return f"{change} {column}"


class Finding(NamedTuple):
    name: str
    change: str
    before: float | str
    now: float | str
    count_now: int  # the latest values, or events if it is about gaps, that `now` is over
    words: str  # they follow the name
    rise: RateRise  # the signal that will tell when it is over
    more: dict[str, float] = {}  # noqa: RUF012
    outage: Outage | None = None

    @property
    def kind(self) -> AlertKind:
        return "schema_change" if self.change in SCHEMA_CHANGES else "feature_drift"

    @property
    def group(self) -> str:
        """The name of the token bucket that paces its alert."""
        if self.change in SCHEMA_CHANGES:
            return "schema outage" if self.outage else "schema"
        if self.outage:
            return "outage"
        is_out_of_range = self.rise.signal in FAR and self.rise.now > 0.5 and "sd" in self.more
        return "fault" if self.change in FAULTS or is_out_of_range else "move"

    @property
    def habit(self) -> str:
        change = self.change if self.change in SCHEMA_CHANGES + FAULTS else ""
        return habit_name(self.outage or change, self.rise.subject)

    def goes_with(self, other: "Finding") -> bool:
        """What began together shares an alert, even if the evidence for some of it is weaker."""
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


def with_type_changes(findings: list[Finding], columns: list[Column]) -> list[Finding]:
    """A feature has a column for numbers and one for text, so a new type shows in both."""
    lost = {found.name for found in findings if found.change in ("removed", "missing")}
    changed = {}
    for found in findings:
        if found.change == "added" and found.name in lost:
            is_text = columns[found.rise.subject][1]
            before, now = ("numbers", "text") if is_text else ("text", "numbers")
            words = f"changed from {before} to {now} in {found.now:.0%}"
            words += f" of the last {found.count_now:,} events"
            changed[found.name] = found._replace(
                change="type", before=before, now=now, words=words, outage="type"
            )
    return [*changed.values(), *(found for found in findings if found.name not in changed)]
