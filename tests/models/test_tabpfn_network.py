from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from weakref import WeakSet

import numpy as np
import pytest
import torch
from tabpfn.architectures import tabpfn_v2_5

from harness.checkpoint import (
    reference_probabilities,
    save_random_checkpoint,
    save_with_random_weights,
)
from harness.tables import awkward_table, numbers_table
from icsl_stream.models.networks.protocol import Table
from icsl_stream.models.networks.tabpfn.network import TabPFNNetwork, load_weights
from icsl_stream.models.networks.tabpfn.v2 import batched, cuda_graphs
from icsl_stream.models.networks.tabpfn.v2.ensemble import Ensemble
from icsl_stream.models.networks.tabpfn.v2.transformer import Transformer
from icsl_stream.settings import Settings

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
on_each_device = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])


def network(checkpoint, device="cpu", precision="float32"):
    return TabPFNNetwork(Settings(checkpoint=checkpoint, device=device, precision=precision))


def answers(network, *cases):
    tables, queries = zip(*cases, strict=True)
    return network.predict(network.fit(tables), queries)


def reference(checkpoint, table, queries, device="cpu", **options):
    options |= {"device": device, "categorical_features_indices": table.categorical}
    rows = reference_probabilities(checkpoint, table.x, table.y, queries, **options)
    return np.array([list(row.values()) for row in rows])


@on_each_device
def test_a_batch_of_unlike_tables_gets_the_classifiers_answers(checkpoint, device):
    codes = np.random.default_rng(0).integers(3, size=(66, 2)).astype(float)
    cases = [
        numbers_table(40),
        awkward_table(160),
        numbers_table(40, classes=10, queries=4, seed=1),  # shares the first one's passes
        awkward_table(12, seed=1),  # wider than it is long
        numbers_table(2, columns=1, classes=2, queries=1),
        numbers_table(30, queries=400),  # more than one pass holds
        numbers_table(4, columns=500, classes=2, queries=2),
        (Table(codes[:60], np.arange(60) % 2, [0, 1]), codes[60:]),
    ]
    for case, actual in zip(cases, answers(network(checkpoint, device), *cases), strict=True):
        expected = reference(checkpoint, *case, device, fit_mode="fit_with_cache")
        assert actual == pytest.approx(expected, abs=1e-4)


def test_cached_answers_equal_the_uncached_classifiers(checkpoint):
    case = numbers_table(50)
    (actual,) = answers(network(checkpoint), case)
    assert actual == pytest.approx(reference(checkpoint, *case), abs=1e-4)
    assert np.ptp(actual, axis=0).max() > 0.01, "the weights must tell rows apart"


def test_weights_with_one_column_in_a_cell_get_the_classifiers_answers(tmp_path):
    sizes = {"emsize": 32, "nlayers": 2, "nhead": 2, "features_per_group": 1}
    path, case = save_random_checkpoint(tmp_path / "single.ckpt", **sizes), awkward_table(40)
    expected = reference(path, *case, fit_mode="fit_with_cache")
    assert answers(network(path), case)[0] == pytest.approx(expected, abs=1e-4)


def test_tables_of_one_shape_share_their_passes(checkpoint, monkeypatch):
    members = []

    def counting(method):
        return lambda self, cells, other: members.append(len(cells)) or method(self, cells, other)

    monkeypatch.setattr(Transformer, "read", counting(Transformer.read))
    monkeypatch.setattr(Transformer, "answer", counting(Transformer.answer))
    monkeypatch.setattr(batched, "CPU_PASS_CELLS", batched.GPU_PASS_CELLS)
    cases = [numbers_table(30, queries=4 + seed % 4, seed=seed) for seed in range(8)]
    answers(network(checkpoint), *cases)
    assert members == [16] * 4  # contexts, then queries, for each half of the ensemble


def test_a_query_is_prepared_alike_whatever_comes_with_it():
    table, queries = numbers_table(300, columns=12, queries=600)
    ensemble = Ensemble(columns_per_cell=2)
    ensemble.fit(table)
    alone = [ensemble.cells(query[None])[0] for query in queries]
    assert np.array_equal(np.concatenate(alone, axis=1), ensemble.cells(queries)[0])


def test_a_table_of_low_rank_is_fitted_alike_every_time():
    flags = np.tile(np.random.default_rng(0).integers(2, size=(200, 2)), 4).astype(float)
    table = Table(flags, np.arange(200) % 2, [])
    assert len({Ensemble(columns_per_cell=2).fit(table)[0].tobytes() for _ in range(6)}) == 1


def test_only_the_table_says_which_columns_are_categorical(checkpoint):
    x = np.column_stack([np.arange(130) % 3, np.random.default_rng(0).normal(size=130)])
    as_number, as_code = (Table(x[:120], np.arange(120) % 2, codes) for codes in ([], [0]))
    first, second = answers(network(checkpoint), (as_number, x[120:]), (as_code, x[120:]))
    inferred = reference(checkpoint, as_number, x[120:], inference_config=None)
    assert second == pytest.approx(inferred, abs=1e-4)
    assert first != pytest.approx(inferred, abs=1e-3)


@on_each_device
def test_half_precision_halves_the_cache_and_the_rest_of_the_batch_has_no_effect(
    checkpoint, device
):
    full = network(checkpoint, device)
    half = network(checkpoint, device, "auto")
    if device == "cpu":
        half = batched.BatchedV2(load_weights(checkpoint).model, device, half=True)
    table, queries = case = numbers_table(batched.FEWEST_HALF_ROWS, columns=1)
    mate = numbers_table(batched.FEWEST_HALF_ROWS, columns=1, seed=1)
    (fitted,), (exact,) = half.fit([table]), full.fit([table])
    assert 2 * fitted.size_bytes == exact.size_bytes
    among_others = answers(half, numbers_table(20), mate, case)[2]
    assert half.predict([fitted], [queries[:1]])[0] == pytest.approx(among_others[:1], abs=1e-5)
    assert among_others == pytest.approx(full.predict([exact], [queries])[0], abs=1e-3)


@needs_cuda
@pytest.mark.parametrize("precision", ["auto", "float32"])
def test_replayed_fits_equal_the_first_in_any_thread_and_after_others(
    checkpoint, precision, monkeypatch
):
    monkeypatch.setattr(cuda_graphs, "MOST_GRAPHS", 3)
    live_graphs = WeakSet()
    replay = torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(
        torch.cuda.CUDAGraph, "replay", lambda graph: live_graphs.add(graph) or replay(graph)
    )
    cases = [numbers_table(300 + seed % 2, seed=seed) for seed in range(24)]
    tables, queries = zip(*cases, strict=True)
    replaying = network(checkpoint, "cuda", precision)
    fitted = []
    for table in tables[::2] + tables[1::2] + tables:
        with ThreadPoolExecutor(1) as thread:
            fitted += thread.submit(replaying.fit, [table]).result()
    assert len(live_graphs) == 3
    asked = queries[::2] + queries[1::2] + queries
    actual = replaying.predict(fitted, asked)
    monkeypatch.setattr(cuda_graphs, "MOST_VALUES", 0)
    eager = network(checkpoint, "cuda", precision)
    expected = [answers(eager, case)[0] for case in cases]
    assert np.array(actual) == pytest.approx(
        np.array(expected[::2] + expected[1::2] + expected), abs=1e-5
    )


def test_a_tables_size_is_its_own_keys_and_values(checkpoint):
    fitted = network(checkpoint).fit([numbers_table(20, seed=seed)[0] for seed in range(3)])
    cells = 2 * (6 + 3)  # the two halves have 10 and 4 columns, in pairs, and a label
    first_layer, last_layer = cells, 4
    assert {each.size_bytes for each in fitted} == {(first_layer + last_layer) * 20 * 32 * 4}


def test_a_later_architecture_runs_through_the_classifier(tmp_path):
    config = tabpfn_v2_5.TabPFNV2p5Config(max_num_classes=10, emsize=192, nlayers=1, nhead=2)
    path = save_with_random_weights(
        tmp_path / "later.ckpt",
        tabpfn_v2_5.get_architecture(config),
        config=asdict(config),
        architecture_name="tabpfn_v2_5",
    )
    later, (table, queries) = network(path), awkward_table(40)
    (fitted,) = later.fit([table])
    assert fitted.size_bytes > 0
    expected = reference(path, table, queries, fit_mode="fit_with_cache")
    assert later.predict([fitted], [queries])[0] == pytest.approx(expected, abs=1e-4)
