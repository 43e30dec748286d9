"""`Model.forget`, for the models that hold rows outside the memory."""

import gc
import struct

import numpy as np
import pytest

from harness.checkpoint import save_random_sequence_checkpoint
from harness.driver import Driver, event, prequential
from icsl_stream.models.factory import model_factory
from icsl_stream.models.networks.backend import ContextSnapshot
from icsl_stream.models.networks.protocol import Table, Tail
from icsl_stream.models.networks.runner import Runner
from icsl_stream.settings import Settings
from tests.support.contexts import context_of, refreshed_and_asked
from tests.support.networks import Neighbours

SECRET = 0.123456789
X = np.random.default_rng(0).normal(size=(60, 2))
WITH_SECRET = context_of(np.vstack([X[:30], [SECRET, 0], X[30:]]))


def holders_of_secret():
    gc.collect()
    return [
        each
        for each in gc.get_objects()
        if type(each) in (ContextSnapshot, Table, Tail) and SECRET in each.x
    ]


@pytest.mark.parametrize("name", ["tabpfn", "blend"])
def test_the_runner_drops_the_stream_and_no_other(name):
    runner = Runner("tabpfn", Neighbours())
    model, other = (model_factory(lambda _: runner)(s, Settings(model=name)) for s in "ab")
    refreshed_and_asked(model, WITH_SECRET)
    refreshed_and_asked(other, context_of(X))
    assert holders_of_secret()
    model.forget()
    assert not holders_of_secret()
    assert len(runner.contexts) == 1


@pytest.mark.parametrize("name", ["sequence", "blend"])
@pytest.mark.parametrize("place", [10, 58], ids=["settled", "fresh"])
def test_after_the_command_a_sequence_model_holds_no_copy(name, place, tmp_path):
    checkpoint = save_random_sequence_checkpoint(tmp_path, "neox")
    driver = Driver(model=name, blend_with="sequence", checkpoint=checkpoint, refresh=50)
    rows = [{"a": SECRET if at == place else a} for at, a in enumerate(X[:, 0].tolist())]
    driver.run(*prequential(rows, "ab" * 30))
    assert holders_of_secret()
    driver.ask("forget", ids=[str(place)])
    assert not holders_of_secret()
    assert driver.run(event("next", {"a": 0}))[0].model == name
    assert not holders_of_secret()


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
    assert np.array_equal(runner.contexts.peek("s").snapshot.x, X)
