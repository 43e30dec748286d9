"""Decides where the router starts in each input partition, and what has been lost on the way.

Usually it starts at the group's committed offset. But offsets expire, a group can be deleted or
moved, and routed records are lost if the ordered topic is deleted. Then the stored state, and the
envelopes that are not yet in it, tell how far the router had come.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from icsl_stream.kafka.cluster import NO_COMMIT, Cluster, Commit, Partition
from icsl_stream.kafka.internal.envelope import read_envelope
from icsl_stream.kafka.internal.progress import Cursor, Progress, origin
from icsl_stream.kafka.internal.summaries import Summary
from icsl_stream.kafka.losses import Cause, Loss
from icsl_stream.kafka.reader import read_between
from icsl_stream.kafka.topic_ids import is_same_topic


@dataclass
class StartPlan:
    """The offsets at which the router starts, and the input that it has to report as lost."""

    starts: dict[Partition, int] = field(default_factory=dict)
    losses: list[Loss] = field(default_factory=list)
    # Whether `starts` must be committed before any envelope is written. Once a new ordered topic
    # has an envelope, the next router will trust the group's offsets.
    must_commit: bool = False


def find_starts(
    cluster: Cluster,
    inputs: list[Partition],
    ids: Mapping[str, str],
    summaries: Mapping[int, Summary],
    ordered_ends: Mapping[Partition, int],
    beat: Callable[[], None] = lambda: None,
) -> StartPlan:
    """Plan the router's start on the partitions `inputs`, whose topics have the given `ids`.

    `ordered_ends` must have been read after `summaries`. `beat` is called for each envelope that
    has to be read, as a sign of life.
    """
    commits = {
        at: commit
        if not commit.metadata or is_same_topic(commit.metadata, ids[at[0]])
        else NO_COMMIT
        for at, commit in cluster.commits(inputs).items()
    }
    firsts = cluster.first_offsets(inputs)
    in_use = summaries[0].layout.partitions if 0 in summaries else len(ordered_ends)
    cursors = {
        (topic, number): _stored_cursor(summaries.get(number), ids[topic], end)
        for (topic, number), end in ordered_ends.items()
        if number < in_use
    }
    are_commits_usable = all(
        commit.metadata and commit.offset >= firsts[at] for at, commit in commits.items()
    )
    if are_commits_usable and not any(cursor.awaits_router for cursor in cursors.values()):
        return StartPlan({at: commit.offset for at, commit in commits.items()})

    final = _read_to_end(cluster, cursors, ordered_ends, beat)
    ends = cluster.end_offsets(inputs)
    plan = StartPlan(must_commit=any(cursor.awaits_router for cursor in final))
    for at, commit in commits.items():
        start, done = _resume(commit, origin(at[0], ids[at[0]], at[1]), final)
        first = firsts[at]
        if commit.metadata == "":
            start = min(start, ends[at])
        plan.starts[at] = max(start, first)
        if done is None:
            # Starting late is no loss, and nor is what a user's topic deleted before we came.
            is_ours = at[0] in cluster.topics.own_inputs
            if commit.metadata or (is_ours and commit == NO_COMMIT):
                plan.losses.append(Loss(at, range(start, first), Cause.DELETED))
        else:
            plan.losses.append(Loss(at, range(done, first), Cause.DELETED))
            plan.losses.append(Loss(at, range(max(done, first), start), Cause.SKIPPED))
    return plan


def _resume(commit: Commit, origin: str, cursors: list[Cursor]) -> tuple[int, int | None]:
    """For one input partition: the offset to read from, and the one up to which all was routed.

    The second is None if no cursor knows the partition.
    """
    is_known = any(origin in cursor.routed for cursor in cursors)
    if in_new_topic := [cursor for cursor in cursors if cursor.awaits_router]:
        # What these partitions had not processed was deleted with the old ordered topic.
        start = done = min(cursor.position(origin) for cursor in in_new_topic)
        if commit.metadata:
            start = min(start, commit.offset)
    elif commit.metadata:
        start = commit.offset
        done = max(start, *(cursor.routed.get(origin, -1) + 1 for cursor in cursors))
    else:
        start = min(cursor.position(origin) for cursor in cursors)
        done = max(cursor.routed.get(origin, -1) + 1 for cursor in cursors)
    if commit.metadata == "":  # a tool has set it, so it is what someone wants
        start = commit.offset
    return start, done if is_known else None


def _stored_cursor(summary: Summary | None, ordered_id: str, ordered_end: int) -> Cursor:
    """Where a partition's stored state stands in the ordered topic as that is now."""
    if summary and summary.fits(ordered_id, ordered_end):
        return summary.progress.start
    return (summary.progress if summary else Progress()).in_new_topic().start


def _read_to_end(
    cluster: Cluster,
    cursors: Mapping[Partition, Cursor],
    ends: Mapping[Partition, int],
    beat: Callable[[], None],
) -> list[Cursor]:
    """The cursors as they will be once each partition has processed all that it holds."""
    moved = dict(cursors)
    starts = {at: cursor.offset for at, cursor in cursors.items()}
    message: Any
    for message in read_between(cluster.settings, starts, ends):
        beat()
        envelope = read_envelope(message.value())
        if envelope and envelope.counts_at(message.offset()):
            where = message.topic(), message.partition()
            moved[where] = moved[where].after(envelope)
    return list(moved.values())
