import pytest

from icsl_stream.errors import IcslError, StoredFormatError
from icsl_stream.messages.binary import pack
from icsl_stream.service.journal import JournalledStore
from tests.support.log import new_db


def large(byte):
    return {b"key": byte * 1_500_000}


def replayed(tmp_path, log):
    store = JournalledStore(new_db(tmp_path))
    for offset, part in enumerate(log):
        store.replay(offset, part)
    return store


def test_a_batch_over_a_megabyte_is_applied_whole_or_not_at_all(tmp_path):
    parts = replayed(tmp_path, []).to_parts(large(b"a"))
    assert [len(part) < 1_000_000 for part in parts] == [True, True]
    assert replayed(tmp_path, parts).get(b"key") == large(b"a")[b"key"]
    torn = replayed(tmp_path, parts[:1])
    assert torn.get(b"key") is None
    assert replayed(tmp_path, parts[:1] + torn.to_parts({b"key": b"next"})).get(b"key") == b"next"


def test_of_two_writers_the_first_counts_and_the_second_stops(tmp_path):
    first, second = replayed(tmp_path, []), replayed(tmp_path, [])
    log = first.to_parts({b"key": b"first"}) + second.to_parts({b"key": b"second"})
    first.confirm({b"key": b"first"}, [0])
    with pytest.raises(IcslError, match="another worker"):
        second.confirm({b"key": b"second"}, [1])
    assert second.get(b"key") is None
    assert replayed(tmp_path, log).get(b"key") == first.get(b"key") == b"first"


def test_parts_of_two_writers_are_never_joined(tmp_path):
    a, b = (replayed(tmp_path, []).to_parts(large(byte)) for byte in (b"a", b"b"))
    for log in ([a[0], b[1]], [a[0], b[0], a[1], b[1]]):
        assert replayed(tmp_path, log).get(b"key") is None


def test_a_changelog_with_a_gap_or_from_a_later_release_is_refused(tmp_path):
    with pytest.raises(IcslError, match="lacks offsets 0 to 4"):
        replayed(tmp_path, []).replay(5, b"")
    with pytest.raises(StoredFormatError, match="version 99"):
        replayed(tmp_path, [pack([99, "anything"])])
