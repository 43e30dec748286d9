"""Cached answers against a full forward pass."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.checkpoint import ARCHS, save_random_sequence_checkpoint
from harness.tables import awkward_table, numbers_table
from icsl_stream.models.networks.protocol import Table, Tail
from icsl_stream.models.networks.sequence.checkpoint import load_network
from icsl_stream.models.networks.sequence.encoding import Encoding, members
from icsl_stream.models.networks.sequence.inference.network import MEMBERS, CachedNetwork
from icsl_stream.models.networks.sequence.inference.table import PSEUDO_COUNT
from icsl_stream.settings import Settings

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")


@pytest.fixture(scope="module", params=ARCHS)
def path(request, tmp_path_factory):
    return save_random_sequence_checkpoint(tmp_path_factory.mktemp("sequence"), request.param)


@pytest.fixture(scope="module")
def plain(path):
    return load_network(path)


@pytest.fixture(scope="module", params=["cpu", pytest.param("cuda", marks=needs_cuda)])
def cached(request, path):
    return CachedNetwork(Settings(checkpoint=path, device=request.param))


def full_passes(network, table, tail, queries):
    """Each query as the last row of a sequence of its own."""
    encoding, rows = Encoding(table.x, table.categorical), len(table.y)
    ensemble = members(MEMBERS, encoding.width, table.y.max() + 1, rows, shuffles_rows=True)
    answers = []
    for query, seen in zip(queries, tail.visible, strict=True):
        xs, ys = [], []
        for member in ensemble:
            x = np.vstack([table.x[member.rows], tail.x[:seen], query])
            xs.append(encoding(x)[:, member.features])
            ys.append(member.classes[[*table.y[member.rows], *tail.y[:seen], 0]])
        last = network(torch.tensor(np.array(xs)), torch.tensor(np.array(ys)))[:, -1]
        each = [own[member.classes].softmax(0) for own, member in zip(last, ensemble, strict=True)]
        answers.append(torch.stack(each).mean(0).numpy())
    return np.array(answers)


def split(table, rows):
    return Table(table.x[:rows], table.y[:rows], table.categorical), table.x[rows:], table.y[rows:]


@settings(max_examples=8)
@given(
    st.lists(
        st.lists(st.tuples(st.integers(0, 29), st.booleans()), min_size=1, max_size=3),
        min_size=1,
        max_size=3,
    )
)
def test_any_run_of_labels_and_queries_gets_the_answers_of_full_passes(plain, cached, calls):
    """A later call may see more rows or fewer. A query may be the next row, or another."""
    whole, others = awkward_table(50)
    table, x, y = split(whole, 20)
    fitted = cached.fit([table])
    for call in map(sorted, calls):
        visible = np.array([seen for seen, _ in call])
        queries = np.array([x[seen] if is_row else others[seen % 8] for seen, is_row in call])
        tail = Tail(x[: visible[-1]], y[: visible[-1]], visible)
        (actual,) = cached.predict_after(fitted, [tail], [queries])
        assert actual == pytest.approx(full_passes(plain, table, tail, queries), abs=1e-4)


def test_unlike_tables_share_a_pass_and_keep_their_answers(plain, cached):
    cases = []
    for rows, later, columns, classes in [
        (2, 0, 1, 2),
        (40, 9, 100, 10),
        (300, 16, 3, 3),
        (7, 8, 2, 2),
    ]:
        whole, queries = numbers_table(rows + later, columns, classes, queries=2, seed=rows)
        table, x, y = split(whole, rows)
        cases.append((table, Tail(x, y, np.array([later // 2, later])), queries))
    tables, tails, queries = zip(*cases, strict=True)
    answers = cached.predict_after(cached.fit(tables), tails, queries)
    for case, actual in zip(cases, answers, strict=True):
        assert actual == pytest.approx(full_passes(plain, *case), abs=1e-4)


def test_queries_leave_the_cache_unchanged_and_a_changed_tail_is_read_again(plain, cached):
    whole, queries = numbers_table(30, queries=200)
    table, x, y = split(whole, 20)
    fitted = cached.fit([table])

    def ask(y, queries):
        return cached.predict_after(fitted, [Tail(x, y, np.full(len(queries), 10))], [queries])[0]

    first = ask(y, queries[:1])
    ask(y, queries)
    assert ask(y, queries[:1]) == pytest.approx(first, abs=1e-6)
    corrected = Tail(x, np.append(y[:-2], (y[-2:] + 1) % 3), np.array([10]))
    expected = full_passes(plain, table, corrected, queries[:1])
    assert ask(corrected.y, queries[:1]) == pytest.approx(expected, abs=1e-4)
    assert expected != pytest.approx(first, abs=1e-3), "the weights must heed the labels"


def test_a_pass_that_runs_out_of_memory_half_way_does_no_harm(plain, cached, monkeypatch):
    whole, queries = numbers_table(30, queries=1)
    table, x, y = split(whole, 20)
    fitted, tail = cached.fit([table]), Tail(x, y, np.array([10]))
    with monkeypatch.context() as patch:  # the head's, after all the layers
        patch.setattr(torch.nn.GELU, "forward", lambda *_: torch.empty(1 << 60, dtype=torch.uint8))
        with pytest.raises(MemoryError):
            cached.predict_after(fitted, [tail], [queries])
    (actual,) = cached.predict_after(fitted, [tail], [queries])
    assert actual == pytest.approx(full_passes(plain, table, tail, queries), abs=1e-4)


def test_each_member_is_scaled_by_how_it_predicted_the_fair_rows(plain, cached):
    table, queries = numbers_table(40, queries=1)
    encoding, expected = Encoding(table.x), []
    for member in members(MEMBERS, encoding.width, 3, 40, shuffles_rows=True):
        x = encoding(np.vstack([table.x[member.rows], queries]))[:, member.features]
        y = member.classes[[*table.y[member.rows], 0]]
        shares = plain(torch.tensor(x[None]), torch.tensor(y[None]))[0, :, member.classes].softmax(
            1
        )
        predicted = shares[:-1][member.rows >= 25].sum(0).numpy()
        scores = shares[-1].numpy() * (5 + PSEUDO_COUNT) / (predicted + PSEUDO_COUNT)
        expected.append(scores / scores.sum())
    (actual,) = cached.predict(cached.fit([replace(table, fair_rows=15)]), [queries])
    assert actual[0] == pytest.approx(np.mean(expected, 0), abs=1e-4)


def test_only_mambas_cache_has_a_constant_size(plain, cached):
    short, long = cached.fit([numbers_table(rows)[0] for rows in (10, 100)])
    assert short.size_bytes > 0
    assert (short.size_bytes == long.size_bytes) == (plain.config.arch == "mamba")
