import importlib
import sys
import weakref

import pytest
import torch
from tabicl import TabICLClassifier

from harness.checkpoint import save_random_tabicl_checkpoint
from harness.tables import awkward_table, numbers_table
from icsl_stream.errors import IcslError
from icsl_stream.models.networks.tabicl import TabICLNetwork
from icsl_stream.settings import Settings

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    return save_random_tabicl_checkpoint(tmp_path_factory.mktemp("tabicl") / "small.ckpt")


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
def test_cached_answers_equal_the_classifiers_alone_or_in_a_batch(weights, device):
    network = TabICLNetwork(Settings(checkpoint=weights, device=device))
    cases = [awkward_table(60), numbers_table(30, classes=10), numbers_table(2, 1, classes=2)]
    fitted = network.fit([table for table, _ in cases])
    answers = network.predict(fitted, [queries for _, queries in cases])
    for (table, queries), each, actual in zip(cases, fitted, answers, strict=True):
        classifier = TabICLClassifier(n_estimators=4, model_path=weights, device=device)
        expected = classifier.fit(table.x, table.y).predict_proba(queries)
        assert actual == pytest.approx(expected, abs=1e-4)
        assert network.predict([each], [queries[:1]])[0] == pytest.approx(actual[:1], abs=1e-4)


def test_a_dropped_table_frees_what_its_size_counts(weights):
    network = TabICLNetwork(Settings(checkpoint=weights, device="cpu"))
    table, queries = numbers_table(30)
    short, long = network.fit([table, numbers_table(130)[0]])
    assert long.size_bytes - short.size_bytes >= 100 * 4 * (2 * 32 * 4)  # rows, members, bytes
    network.predict([short], [queries])
    keys = [cache.icl_cache.kv[0].key for cache in short.classifier.model_kv_cache_.values()]
    storages = [weakref.ref(key.untyped_storage()) for key in keys]
    del short, keys
    assert [storage() for storage in storages] == [None, None]


def test_without_the_package_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "tabicl", None)
    monkeypatch.delitem(sys.modules, "icsl_stream.models.networks.tabicl")
    with pytest.raises(IcslError, match=r"\.\[tabicl\]"):
        importlib.import_module("icsl_stream.models.networks.tabicl")
