"""A cursor knows which input records have been routed, however the router jumps."""

from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from icsl_stream.kafka.internal.envelope import position_marker
from icsl_stream.kafka.internal.progress import Cursor

INPUT = ("t", 0)
IDS = {"t": "id"}
ORIGIN = "id/0"


@given(st.lists(st.tuples(st.integers(0, 40), st.lists(st.integers(1, 9), max_size=3)), max_size=9))
def test_a_cursor_knows_just_what_has_been_routed(runs):
    cursor = Cursor()
    routed = set()
    for at, counts in runs:
        cursor = cursor.after(replace(position_marker({INPUT: range(at, at)}, IDS), is_start=True))
        for count in counts:
            routed |= set(offsets := range(at, at := at + count))
            cursor = cursor.after(position_marker({INPUT: offsets}, IDS))
        assert {offset for offset in range(70) if cursor.has_passed(ORIGIN, offset)} == routed
        assert cursor.position(ORIGIN) == min(set(range(at, 70)) - routed)
