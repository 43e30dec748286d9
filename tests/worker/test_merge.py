from hypothesis import given
from hypothesis import strategies as st

from icsl_stream.messages.inputs import Source
from icsl_stream.worker.routing.merge import BULK_HOLD_MS, LIVE_HOLD_MS, Merger

NOW = 1_800_000_000_000
EVENTS, MORE_EVENTS, LABELS = PARTITIONS = ("features", 0), ("features", 1), ("labels", 0)


def new_merger():
    return Merger(dict.fromkeys(PARTITIONS, 0), ["labels"])


def add(merger, partition, times, first=0):
    sources = [Source(*partition, at, ms, None, b"") for at, ms in enumerate(times, first)]
    merger.add(partition, sources, first + len(times), NOW)


def release(merger, ends, after_ms=BULK_HOLD_MS):
    return merger.release(dict.fromkeys(PARTITIONS, 0) | ends, NOW + after_ms)


@given(st.lists(st.tuples(st.integers(0, 30), st.sampled_from(PARTITIONS))), st.randoms())
def test_a_backlog_comes_out_in_time_order_however_it_is_fetched(records, random):
    logs = {p: sorted(ms + 1 for ms, own in records if own == p) for p in PARTITIONS}
    ends = {p: len(log) for p, log in logs.items()}
    read = dict.fromkeys(PARTITIONS, 0)
    merger = new_merger()
    merged = []
    while unread := [p for p in PARTITIONS if read[p] < ends[p]]:
        partition = random.choice(unread)
        fetched = logs[partition][read[partition] :][: random.randint(1, 4)]
        add(merger, partition, fetched, read[partition])
        read[partition] += len(fetched)
        merged += release(merger, ends)
        released = {p: sum((s.topic, s.partition) == p for s in merged) for p in PARTITIONS}
        assert merger.unreleased_offsets() == released
    assert [(s.time_ms, s.topic) for s in merged] == sorted((ms + 1, p[0]) for ms, p in records)


def test_an_idle_label_topic_holds_a_live_event_for_milliseconds():
    merger = new_merger()
    add(merger, EVENTS, [NOW - 2])
    assert release(merger, {EVENTS: 1}, after_ms=LIVE_HOLD_MS - 1) == []
    assert len(release(merger, {EVENTS: 1}, after_ms=LIVE_HOLD_MS)) == 1


def test_a_bulk_load_that_ends_in_the_present_waits_for_its_labels():
    merger = new_merger()
    add(merger, EVENTS, range(NOW - 500, NOW, 2))
    assert release(merger, {EVENTS: 250}, after_ms=BULK_HOLD_MS - 1) == []


def test_aborted_records_at_the_end_of_a_partition_hold_nothing_up():
    merger = new_merger()
    add(merger, EVENTS, [5])
    assert release(merger, {EVENTS: 1, LABELS: 9}) == []
    merger.add(LABELS, [], 9, NOW)
    assert len(release(merger, {EVENTS: 1, LABELS: 9})) == 1


def test_stamps_from_the_future_neither_block_nor_move_the_clock():
    merger = new_merger()
    add(merger, EVENTS, [10, 20, 30, NOW + 60_000])
    add(merger, LABELS, [11, 2 * NOW, 21])
    merged = release(merger, {EVENTS: 4, LABELS: 3})
    assert [source.time_ms for source in merged] == [10, 11, 11, 20, 21, 30, NOW]


def test_a_partition_that_runs_ahead_is_paused():
    merger = new_merger()
    merger.add(EVENTS, [Source(*EVENTS, 0, 1, None, bytes(9 << 20))], 1, NOW)
    assert merger.fill_levels()[EVENTS] > 1
    release(merger, {EVENTS: 1})
    assert merger.fill_levels()[EVENTS] == 0


def test_a_live_record_with_a_late_event_time_is_not_taken_for_a_bulk_load():
    def backdate(_, sources):
        sources[0].time_ms -= 5000
        return sources

    merger = Merger(dict.fromkeys(PARTITIONS, 0), ["labels"], backdate)
    add(merger, EVENTS, [NOW - 2])
    (source,) = release(merger, {EVENTS: 1}, after_ms=LIVE_HOLD_MS)
    assert source.time_ms == NOW - 5002
