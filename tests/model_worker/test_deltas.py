import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from icsl_stream.messages.binary import pack, unpack
from icsl_stream.model_worker.deltas import ContextDelta
from icsl_stream.models.networks.backend import ContextSnapshot


@st.composite
def snapshots(draw):
    width = draw(st.integers(0, 2))
    cell = st.sampled_from([0.0, -0.0, 1.5, np.nan])
    row = st.tuples(st.lists(cell, min_size=width, max_size=width), st.integers(0, 1))
    x, y = zip(*draw(st.lists(row, min_size=1, max_size=12)), strict=True)
    return ContextSnapshot(
        np.array(x), np.array(y), [False] * width, ["a", "b"], draw(st.integers(0, 1))
    )


@given(snapshots(), snapshots())
def test_a_delta_rebuilds_the_new_version_exactly(old, new):
    change = unpack(pack(ContextDelta.between(old, new)), ContextDelta)
    assert change.applied_to(old if change.base else None).version == new.version
    assert not len(ContextDelta.between(new, new).x)


@pytest.mark.parametrize(
    "damage",
    [
        {"sources": np.array([5, -1], np.int32)},
        {"sources": np.array([-2, -1], np.int32)},
        {"sources": np.array([0] * 9 + [-1], np.int32)},
        {"sources": np.array([1.0, -1.0])},
        {"x": np.ones((1, 3))},
        {"y": np.array([2])},
        {"fair_rows": 3},
    ],
)
def test_a_delta_that_makes_no_sense_is_refused(damage):
    old = ContextSnapshot(np.array([[1.0], [2.0]]), np.array([0, 1]), [False], ["a", "b"])
    new = ContextSnapshot(np.array([[2.0], [3.0]]), np.array([1, 1]), [False], ["a", "b"])
    with pytest.raises(ValueError, match=r"array|rows|label"):
        replace(ContextDelta.between(old, new), **damage).applied_to(old)
