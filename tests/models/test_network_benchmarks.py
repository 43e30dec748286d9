import gzip
import re
from types import SimpleNamespace

import pytest

from benchmarks import paper, tabpfn_speed
from benchmarks.sequence import speed, speed_plot
from harness.driver import threshold_task
from icsl_stream.models.networks.tabpfn.network import TabPFNNetwork


@pytest.fixture
def paper_arguments(tmp_path, checkpoint):
    rows, labels = threshold_task(200)
    lines = [f"{row['a']},{row['b']},{label}\n" for row, label in zip(rows, labels, strict=True)]
    (tmp_path / "noaa.csv.gz").write_bytes(gzip.compress("".join(["a,b,label\n", *lines]).encode()))
    return f"{tmp_path} --checkpoint {checkpoint} --only noaa --limit 120 --refresh 20".split()


def test_the_paper_benchmark_prints_our_accuracy_beside_the_papers(paper_arguments, capsys):
    paper.main(paper_arguments)
    name, rows, ours, theirs = capsys.readouterr().out.splitlines()[-1].strip("| ").split(" | ")
    assert (name, rows, theirs) == ("noaa", "120", "81.45")
    assert 0 < float(ours) < 100


def test_the_paper_benchmark_gives_no_figure_after_a_fallback(paper_arguments, monkeypatch, capsys):
    def fit(self, tables):
        raise RuntimeError("the device is lost")

    monkeypatch.setattr(TabPFNNetwork, "fit", fit)
    with pytest.raises(SystemExit, match=r"fallbacks.*the device is lost"):
        paper.main(paper_arguments)
    assert "noaa" not in capsys.readouterr().out


def test_the_speed_benchmark_times_one_fit_for_each_refresh_of_each_stream(checkpoint, monkeypatch):
    fitted, marks, fit = [], [], TabPFNNetwork.fit

    def clock():
        marks.append(len(fitted))
        return len(marks)

    monkeypatch.setattr(TabPFNNetwork, "fit", lambda self, t: fitted.extend(t) or fit(self, t))
    monkeypatch.setattr(tabpfn_speed, "time", SimpleNamespace(perf_counter=clock))
    monkeypatch.setattr(tabpfn_speed, "CONTEXT_ROWS", 100)
    shared = {"checkpoint": checkpoint}
    events, _ = tabpfn_speed.through_the_engine(shared, rounds=3, refresh=20, streams=2, step=7)
    assert (events, marks[1] - marks[0]) == (120, 6)


def test_the_speed_benchmark_prints_its_table(monkeypatch, capsys):
    monkeypatch.setattr(tabpfn_speed, "CONTEXT_ROWS", 100)
    tabpfn_speed.main(["--hollow", "--rounds", "1", "--streams", "2"])
    events = re.findall(r"\| (?:Plain|Ours)[^|]+\| (\d+) \|.*x \|", capsys.readouterr().out)
    assert events == ["10", "500", "20"]


def test_the_sequence_benchmarks_print_their_tables(checkpoint, monkeypatch, capsys):
    monkeypatch.setattr(tabpfn_speed, "CONTEXT_ROWS", 100)
    speed.main(f"--presets jamba-tiny --tabpfn {checkpoint} --loads 2x125 --rounds 1".split())
    assert re.search(r"\| jamba-tiny \| 2 \| 125 \|.*x \|", capsys.readouterr().out)
    speed_plot.main(["--presets", "neox-tiny", "--rows", "10", "100"])
    sizes = re.findall(r"neox-tiny .* ([\d.]+) \|", capsys.readouterr().out)
    assert float(sizes[1]) == pytest.approx(10 * float(sizes[0]), rel=0.1)
