import random

import pytest

from icsl_stream.errors import IcslError, RetriableError, StoredFormatError
from icsl_stream.messages.binary import pack
from icsl_stream.worker.state import snapshot
from tests.support.log import new_table, replayed


@pytest.fixture
def recover(tmp_path):
    return lambda log, first=0: replayed(new_table(tmp_path), log, first)


@pytest.fixture
def small_snapshots(monkeypatch):
    monkeypatch.setattr(snapshot, "MIN_GROWTH_BYTES", 2000)
    monkeypatch.setattr(snapshot, "SLICE_BYTES", 100)


def large(byte):
    return {b"key": byte * 1_500_000}


def append(journal, log, changes):
    parts = journal.write(dict(changes))
    journal.confirm(list(range(len(log), len(log) + len(parts))))
    log += parts


def contents(journal):
    return dict(journal.table.scan(b"k"))


def test_a_batch_over_a_megabyte_is_applied_whole_or_not_at_all(recover):
    parts = recover([]).write(large(b"a"))
    assert [len(part) < 1_000_000 for part in parts] == [True, True]
    assert contents(recover(parts)) == large(b"a")
    torn = recover(parts[:1])
    assert contents(torn) == {}
    assert contents(recover(parts[:1] + torn.write({b"key": b"next"}))) == {b"key": b"next"}


def test_of_two_writers_the_first_counts_and_the_second_starts_over(recover):
    first = recover([])
    second = recover([])
    log = first.write({b"key": b"first"}) + second.write({b"key": b"second"})
    first.confirm([0])
    with pytest.raises(RetriableError, match="another worker"):
        second.confirm([1])
    assert contents(second) == {}
    assert contents(replayed(second.table, log)) == contents(first) == {b"key": b"first"}


def test_parts_of_two_writers_are_never_joined(recover):
    a, b = (recover([]).write(large(byte)) for byte in (b"a", b"b"))
    for log in ([a[0], b[1]], [a[0], b[0], a[1], b[1]]):
        assert contents(recover(log)) == {}


def test_a_changelog_with_its_start_missing_or_from_another_release_is_refused(recover):
    journal = recover([])
    log = []
    for number in range(9):
        append(journal, log, {b"k%d" % number: b"value"})
    with pytest.raises(IcslError, match="lacks offsets 0 to 4"):
        recover(log, first=5)
    with pytest.raises(StoredFormatError, match="version 99"):
        recover([pack([99, "anything"])])


def test_the_only_whole_table_mends_a_changelog_that_lost_its_start(recover):
    journal = recover([])
    log = []
    for number in range(9):
        append(journal, log, {b"k%d" % number: b"value"})
    append(replayed(journal.table, log, first=5), log, {})
    assert len(contents(recover(log, first=5))) == 9


def test_a_table_that_is_ahead_of_the_changelog_is_rebuilt(recover):
    journal = recover([])
    log = []
    append(journal, log, {b"kept": b"1"})
    append(journal, log, {b"kept": b"2", b"key": b"2"})
    assert contents(replayed(journal.table, log[:1])) == {b"kept": b"1"}


@pytest.mark.usefixtures("small_snapshots")
@pytest.mark.parametrize("seed", range(3))
def test_a_trimmed_changelog_stays_short_and_rebuilds_empty_and_stale_tables(
    recover, tmp_path, seed
):
    chance = random.Random(seed)
    journal = recover([])
    log = []
    expected = {}
    stale = new_table(tmp_path)
    longest = 0
    for number in range(1500):
        keys = [b"k%d" % chance.randrange(80) for _ in range(3)]
        changes = {key: chance.choice([None, chance.randbytes(40)]) for key in keys}
        append(journal, log, changes)
        expected = {key: value for key, value in (expected | changes).items() if value}
        base = journal.position.snapshots.base
        longest = max(longest, len(log) - base)
        if chance.random() < 0.02:
            assert contents(replayed(stale, log, base)) == expected
        if number % 100 == 0:
            journal = recover(log, base)  # also in the middle of a snapshot
            assert contents(journal) == expected
    assert longest < 200


@pytest.mark.usefixtures("small_snapshots")
def test_the_changelog_shrinks_with_the_table(recover):
    journal = recover([])
    log = []
    keys = [b"k%d" % number for number in range(300)]
    for value in (bytes(1000), bytes(1000), None):
        for key in keys:
            append(journal, log, {key: value})
    for _ in range(300):
        append(journal, log, {})
    assert sum(map(len, log[journal.position.snapshots.base :])) < 100_000
