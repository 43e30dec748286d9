from hypothesis import given
from hypothesis import strategies as st

from icsl_stream.memory.by_age import DualMemory
from icsl_stream.memory.rows import Row, Rows
from tests.support.algorithm_1 import NaiveMemory


@given(
    st.integers(1, 8), st.integers(0, 8), st.lists(st.lists(st.sampled_from("aaabcd")), max_size=12)
)
def test_any_chunks_give_the_memory_of_algorithm_1(short_size, long_size, chunks):
    memory, naive = DualMemory(short_size, long_size), NaiveMemory(short_size, long_size)
    classes, seen, left = {}, 0, []
    for chunk in chunks:
        rows = [
            Row(i, i, classes.setdefault(y, len(classes)), b"") for i, y in enumerate(chunk, seen)
        ]
        seen += len(rows)
        left += memory.add(Rows.of(rows))
        for row in rows:
            naive.add(row.index, row.label)
        assert list(zip(memory.rows.index, memory.rows.y, strict=True)) == naive.context()
        assert memory.long_rows == len(naive.long)
        assert sorted([*left, *memory.rows.index]) == list(range(seen))
