import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from icsl_stream.memory.long_memory import LongMemory, row_type


def rows_of(first, slots):
    rows = np.zeros(len(slots), row_type(1, 0))
    rows["index"] = first + np.arange(len(slots))
    rows["slot"] = slots
    return rows


def filled(slots, capacity):
    memory = LongMemory(rows_of(0, []), {})
    for first in range(0, len(slots), 3000):
        memory.add(rows_of(first, slots[first : first + 3000]))
        memory.shrink(capacity)
    return memory


@settings(max_examples=10)
@given(st.integers(0, 99), st.sampled_from([0.005, 0.03, 0.5]), st.sampled_from([None, 1500]))
def test_a_sample_with_its_offsets_has_the_true_rate(seed, rate, class_rows):
    slots = np.random.default_rng(seed).random(90_000) < rate
    memory = filled(slots, 12_000)
    assert len(memory.rows) <= 12_000
    rows, offsets = memory.sample(np.ones(len(memory.rows), bool), class_rows)
    counts = np.exp(-offsets[np.arange(len(rows)), rows["slot"]])
    first = memory.rows["index"][0]
    assert np.average(rows["slot"], weights=counts) == pytest.approx(slots[first:].mean(), rel=0.15)


def test_a_rare_class_keeps_every_row_and_the_newest_rows_are_all_kept():
    slots = np.random.default_rng(0).random(200_000) < 0.005
    rows = filled(slots, 12_000).rows
    assert rows["slot"].sum() == slots.sum()
    assert rows["index"][-4000:].tolist() == list(range(196_000, 200_000))


def test_a_thinned_row_returns_when_it_is_corrected_to_the_rare_class():
    slots = np.random.default_rng(0).random(60_000) < 0.005
    memory = filled(slots, 6000)
    before = memory.rows.copy()
    memory.amend(rows_of(1000, np.ones(500)))
    assert set(range(1000, 1500)) <= set(memory.rows["index"].tolist())
    memory.amend(np.concatenate([rows_of(1000, np.ones(500)), rows_of(1000, slots[1000:1500])]))
    assert memory.rows.tobytes() == before.tobytes()
