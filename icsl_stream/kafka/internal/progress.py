"""How far a partition of the ordered topic has been worked through, and so the inputs too.

An input partition is named by its origin: its topic's id and its number.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from msgspec import Struct, field
from msgspec.structs import replace

from icsl_stream.kafka.internal.envelope import Envelope, OffsetSpan
from icsl_stream.kafka.topic_ids import NO_ID

MOST_GAPS = 32  # of one origin. Each comes from moving the group by hand; the oldest are forgotten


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

    def misfit(self, stored: "TopicLayout", topic: str) -> str:
        return (
            f"the stored state is shared among {stored.partitions} partitions, and {topic} among "
            f"{self.partitions}: delete that topic, and run `icsl topics create`"
        )


class Gap(Struct, array_like=True, frozen=True):
    """Offsets of an input partition that the router has jumped over."""

    start: int
    stop: int
    is_due: bool  # whether the router has been moved back, and will come to them


class Cursor(Struct, array_like=True, frozen=True):
    """A place in the partition, and what the envelopes before it have said."""

    offset: int = 0
    tick_ms: int = 0
    routed: dict[str, int] = {}  # the highest offset, by origin
    gaps: dict[str, list[Gap]] = {}  # below that, by origin
    awaits_router: bool = False  # whether the topic is new, and no router has written to it yet

    @property
    def is_blank(self) -> bool:
        """Whether no router has ever told the partition anything."""
        return self.awaits_router and not self.routed

    def moved_to(self, offset: int) -> "Cursor":
        return self if offset == self.offset else replace(self, offset=offset)

    def after(self, envelope: Envelope) -> "Cursor":
        """The next cursor, if this one is at `envelope`."""
        routed, gaps = dict(self.routed), self.gaps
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
        """The offset that the router was to read next."""
        due = (gap.start for gap in self.gaps.get(origin, ()) if gap.is_due)
        return next(due, self.routed.get(origin, -1) + 1)

    def has_passed(self, origin: str, offset: int) -> bool:
        """Whether that record was routed before this place."""
        is_skipped = any(gap.start <= offset < gap.stop for gap in self.gaps.get(origin, ()))
        return offset <= self.routed.get(origin, -1) and not is_skipped

    def has_reached(self, other: "Cursor") -> bool:
        return all(self.position(origin) >= other.position(origin) for origin in other.routed)

    def overlaps(self, spans: Iterable[OffsetSpan]) -> list[tuple[OffsetSpan, "Cursor"]]:
        """The spans that may hold records which it has passed, each paired with it."""
        return [
            (span, self) for span in spans if span.first <= self.routed.get(origin_of(span), -1)
        ]


class HeldPosition(Struct, array_like=True, frozen=True):
    """The envelope of the oldest record that a stream has in the engine's backlog."""

    offset: int
    arrived_ms: int


class Progress(Struct, array_like=True):
    """All before `start` is done. So is all before `end`, but for the streams that are `behind`.

    The records of the streams that are `held` are in the state, and wait there.
    """

    start: Cursor = field(default_factory=Cursor)
    end: int = 0
    behind: dict[str, int] = {}  # the offset from which each is still to do
    held: dict[str, HeldPosition] = {}

    @property
    def first_undone(self) -> int:
        return min([self.start.offset, *(held.offset for held in self.held.values())])

    def in_new_topic(self) -> "Progress":
        """The same place in the inputs, at the start of a recreated ordered topic."""
        held = {stream: replace(own, offset=0) for stream, own in self.held.items()}
        return Progress(replace(self.start, offset=0, awaits_router=True), held=held)


class Overtaking(Struct, array_like=True):
    """How far streams were ahead of the slowest one when the ordered topic was recreated.

    The inputs are routed again from the slowest one's place, and the others skip what they
    have done.
    """

    cursors: list[Cursor]
    behind: dict[str, int]  # each stream's place in `cursors`
    others: Cursor

    @classmethod
    def of(cls, progress: Progress, cursors: Mapping[int, Cursor]) -> "Overtaking":
        """`cursors` are by offset."""
        offsets = sorted(set(progress.behind.values()))
        places = {offset: place for place, offset in enumerate(offsets)}
        return cls(
            [cursors.get(offset, progress.start) for offset in offsets],
            {stream: places[offset] for stream, offset in progress.behind.items()},
            cursors.get(progress.end, progress.start),
        )

    def cursor_of(self, stream: str) -> Cursor:
        return self.cursors[self.behind[stream]] if stream in self.behind else self.others


class CommitNote(NamedTuple):
    """What a worker adds to its commits on the ordered topic."""

    published: int  # the changelog offset up to which the outputs have been published
    topic_id: str
    is_unfinished: bool  # whether there is work that the offset may not show

    @classmethod
    def parse(cls, note: str | None) -> "CommitNote":
        """The first release wrote only the number."""
        published, topic_id, flag = [*(note or "").split(), "", "", ""][:3]
        return cls(int(published) if published.isdecimal() else -1, topic_id or NO_ID, bool(flag))

    def __str__(self) -> str:
        return f"{self.published} {self.topic_id}" + " unfinished" * self.is_unfinished


def origin(topic: str, topic_id: str, partition: int) -> str:
    """The first release wrote a broker's id of zeros as it came, for every topic alike."""
    return f"{topic if topic_id == NO_ID else topic_id}/{partition}"


def origin_of(span: OffsetSpan) -> str:
    return origin(span.topic, span.topic_id, span.partition)


def _gaps_after_jump(gaps: list[Gap], highest: int, start: int) -> list[Gap]:
    """The router now reads from `start` on."""
    gaps = [*gaps, Gap(highest + 1, start, is_due=False)]
    passed = [Gap(gap.start, min(gap.stop, start), is_due=False) for gap in gaps]
    due = [Gap(max(gap.start, start), gap.stop, is_due=True) for gap in gaps]
    return [gap for gap in (*passed, *due) if gap.start < gap.stop][-MOST_GAPS:]


def _gaps_after_reading(gaps: list[Gap], last: int) -> list[Gap]:
    """The router has read on, up to the offset `last`."""
    left = (replace(gap, start=max(gap.start, last + 1)) if gap.is_due else gap for gap in gaps)
    return [gap for gap in left if gap.start < gap.stop]
