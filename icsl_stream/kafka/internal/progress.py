"""How far a partition of the ordered topic has been processed, and so its inputs too.

This is stored with the partition's state. It lets a worker resume after a crash, recognize input
records that the router has sent twice, and go on when the ordered topic has been recreated.

An "origin" names an input partition by its topic's id and its number, so a recreated input topic
has new origins.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from msgspec import Struct, field
from msgspec.structs import replace

from icsl_stream.kafka.internal.envelope import Envelope, OffsetSpan
from icsl_stream.kafka.topic_ids import NO_ID

# The most gaps that are kept for one origin; the oldest are forgotten. Each comes from someone
# moving the group's offsets by hand.
MAX_GAPS = 32


class TopicLayout(NamedTuple):
    """The ordered topic's id, and the number of partitions among which streams are shared."""

    topic_id: str
    partitions: int

    @classmethod
    def parse(cls, text: str) -> "TopicLayout":
        topic_id, _, partitions = text.partition("/")
        return cls(topic_id, int(partitions or 1))

    def __str__(self) -> str:
        return f"{self.topic_id}/{self.partitions}"

    def mismatch_message(self, stored: "TopicLayout", topic: str) -> str:
        """The error message for a topic whose partitions do not match the stored state's."""
        return (
            f"the stored state is shared among {stored.partitions} partitions, and {topic} among "
            f"{self.partitions}: delete that topic, and run `icsl topics create`"
        )


class Gap(Struct, array_like=True, frozen=True):
    """Offsets of an input partition that the router has jumped over, from `start` up to `stop`."""

    start: int
    stop: int
    is_due: bool  # whether the router has been moved back, and will come to them


class Cursor(Struct, array_like=True, frozen=True):
    """An offset in a partition of the ordered topic, and what the envelopes before it add up to."""

    offset: int = 0
    tick_ms: int = 0  # the time of the latest tick
    routed: dict[str, int] = {}  # the highest input offset that was routed, by origin
    gaps: dict[str, list[Gap]] = {}  # lower offsets that were not routed, by origin
    awaits_router: bool = False  # whether the topic is new, and no router has written to it yet

    @property
    def is_blank(self) -> bool:
        """Whether no router has ever told the partition anything."""
        return self.awaits_router and not self.routed

    def moved_to(self, offset: int) -> "Cursor":
        return self if offset == self.offset else replace(self, offset=offset)

    def after(self, envelope: Envelope) -> "Cursor":
        """The cursor that follows `envelope`, which is the message at this one's offset."""
        routed = dict(self.routed)
        gaps = self.gaps
        for span in envelope.spans:
            origin = origin_of(span)
            highest = routed.get(origin, -1)
            routed[origin] = max(highest, span.last)
            if envelope.is_start:
                own = _gaps_after_jump(gaps.get(origin, []), highest, span.first)
            elif origin in gaps:
                own = _gaps_after_reading(gaps[origin], span.last)
            else:
                continue
            gaps = {name: each for name, each in (gaps | {origin: own}).items() if each}
        return Cursor(self.offset + 1, max(self.tick_ms, envelope.tick_ms), routed, gaps)

    def position(self, origin: str) -> int:
        """The offset of that input partition which the router was to read next."""
        due = (gap.start for gap in self.gaps.get(origin, ()) if gap.is_due)
        return next(due, self.routed.get(origin, -1) + 1)

    def has_passed(self, origin: str, offset: int) -> bool:
        """Whether that input record was routed before this cursor."""
        is_skipped = any(gap.start <= offset < gap.stop for gap in self.gaps.get(origin, ()))
        return offset <= self.routed.get(origin, -1) and not is_skipped

    def has_reached(self, other: "Cursor") -> bool:
        """Whether this cursor is at least as far as `other` in every input partition."""
        return all(self.position(origin) >= other.position(origin) for origin in other.routed)

    def overlaps(self, spans: Iterable[OffsetSpan]) -> list[tuple[OffsetSpan, "Cursor"]]:
        """The spans that may repeat records routed earlier, each paired with this cursor."""
        return [
            (span, self) for span in spans if span.first <= self.routed.get(origin_of(span), -1)
        ]


class HeldPosition(Struct, array_like=True, frozen=True):
    """Where the oldest record is that a stream has waiting in the engine's backlog."""

    offset: int  # of its envelope
    arrived_ms: int  # when it was routed


class Progress(Struct, array_like=True):
    """How much of a partition of the ordered topic has been given to the engine.

    Streams take turns, so one can be ahead of another. Every stream has had all its records before
    `start`. Those that are not listed in `behind` have also had all before `end`.

    A stream in `held` has records that the engine has stored but not yet processed, because a long
    job such as a reset comes first.
    """

    start: Cursor = field(default_factory=Cursor)
    end: int = 0
    behind: dict[str, int] = {}  # by stream, the offset from which its records are still to do
    held: dict[str, HeldPosition] = {}

    @property
    def first_undone(self) -> int:
        """The offset of the oldest envelope with a record that is not processed yet."""
        return min([self.start.offset, *(held.offset for held in self.held.values())])

    def in_new_topic(self) -> "Progress":
        """The same place in the inputs, at the start of a recreated ordered topic."""
        held = {stream: replace(own, offset=0) for stream, own in self.held.items()}
        return Progress(replace(self.start, offset=0, awaits_router=True), held=held)


class Overtaking(Struct, array_like=True):
    """How far each stream was ahead of the slowest one when the ordered topic was recreated.

    The router then sends the inputs again from where the slowest stream was. With these cursors,
    the other streams skip the records that they have already had.
    """

    cursors: list[Cursor]
    behind: dict[str, int]  # for each stream that was behind, its index in `cursors`
    others: Cursor  # the cursor of all other streams

    @classmethod
    def of(cls, progress: Progress, cursors: Mapping[int, Cursor]) -> "Overtaking":
        """Build it from the last progress in the old topic, and that topic's cursors by offset."""
        offsets = sorted(set(progress.behind.values()))
        places = {offset: place for place, offset in enumerate(offsets)}
        return cls(
            [cursors.get(offset, progress.start) for offset in offsets],
            {stream: places[offset] for stream, offset in progress.behind.items()},
            cursors.get(progress.end, progress.start),
        )

    def cursor_of(self, stream: str) -> Cursor:
        return self.cursors[self.behind[stream]] if stream in self.behind else self.others


class CommitMetadata(NamedTuple):
    """The metadata string of a worker's committed offset on the ordered topic."""

    published: int  # the changelog offset up to which the outputs have been published
    topic_id: str
    is_unfinished: bool  # whether there is work that the offset may not show

    @classmethod
    def parse(cls, metadata: str | None) -> "CommitMetadata":
        """Read the string. The first release wrote only `published`."""
        published, topic_id, flag = [*(metadata or "").split(), "", "", ""][:3]
        return cls(int(published) if published.isdecimal() else -1, topic_id or NO_ID, bool(flag))

    def __str__(self) -> str:
        return f"{self.published} {self.topic_id}" + " unfinished" * self.is_unfinished


def origin(topic: str, topic_id: str, partition: int) -> str:
    """The name of an input partition.

    The first release stored an old broker's id of zeros for every topic alike, so the topic's name
    stands in for that id.
    """
    return f"{topic if topic_id == NO_ID else topic_id}/{partition}"


def origin_of(span: OffsetSpan) -> str:
    return origin(span.topic, span.topic_id, span.partition)


def _gaps_after_jump(gaps: list[Gap], highest: int, start: int) -> list[Gap]:
    """The gaps once the router, which had come to `highest`, begins to read at `start`."""
    gaps = [*gaps, Gap(highest + 1, start, is_due=False)]
    passed = [Gap(gap.start, min(gap.stop, start), is_due=False) for gap in gaps]
    due = [Gap(max(gap.start, start), gap.stop, is_due=True) for gap in gaps]
    return [gap for gap in (*passed, *due) if gap.start < gap.stop][-MAX_GAPS:]


def _gaps_after_reading(gaps: list[Gap], last: int) -> list[Gap]:
    """The gaps once the router has read on to the offset `last`."""
    left = (replace(gap, start=max(gap.start, last + 1)) if gap.is_due else gap for gap in gaps)
    return [gap for gap in left if gap.start < gap.stop]
