"""`Model.forget`, for the models that hold rows outside the memory."""

import gc
import struct

import numpy as np
import pytest

from icsl_stream.models.factory import model_factory
from icsl_stream.models.large.backend import Sheet
from icsl_stream.models.large.runner import Runner
from icsl_stream.settings import Settings
from tests.support.contexts import context_of, refreshed_and_asked
from tests.support.networks import Neighbours

SECRET = 0.123456789
X = np.random.default_rng(0).normal(size=(60, 2))
WITH_SECRET = context_of(np.vstack([X[:30], [SECRET, 0], X[30:]]))


def sheets_with_secret():
    gc.collect()
    return sum(type(each) is Sheet and SECRET in each.x for each in gc.get_objects())


@pytest.mark.parametrize("name", ["tabpfn", "blend"])
def test_the_runner_drops_the_stream_and_no_other(name):
    runner = Runner("tabpfn", Neighbours())
    model, other = (model_factory(lambda _: runner)(s, Settings(model=name)) for s in "ab")
    refreshed_and_asked(model, WITH_SECRET)
    refreshed_and_asked(other, context_of(X))
    assert sheets_with_secret()
    model.forget()
    assert not sheets_with_secret()
    assert len(runner.contexts) == 1


def test_a_restored_blend_drops_its_stored_rows_and_goes_on_without_waiting_for_its_interval():
    runner = Runner("tabpfn", Neighbours())
    make, settings = model_factory(lambda _: runner), Settings(model="blend", refresh=1000)
    first, restored = make("s", settings), make("s", settings)
    refreshed_and_asked(first, WITH_SECRET)
    assert struct.pack("d", SECRET) in first.state()
    restored.restore(first.state())
    restored.forget()
    assert struct.pack("d", SECRET) not in restored.state()
    assert not len(runner.contexts)
    refreshed_and_asked(restored, context_of(X))
    assert struct.pack("d", SECRET) not in restored.state()
    assert np.array_equal(runner.contexts.peek("s").sheet.x, X)
