"""What all parts share: the broker, the data, the scale and the contenders' commands."""

import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.service.peers.environment import cached_quix_python
from benchmarks.service.trial import Trial
from harness.processes import ICSL
from icsl_stream.evaluation.files.sample_file import SampleFile
from icsl_stream.evaluation.samples import Sample

WORKER = [*ICSL, "worker"]
STOCK_FAUST = [sys.executable, "-m", "benchmarks.service.peers.stock_faust", "worker"]
STOCK_FAUST += ["--loglevel", "info"]  # at its default level Faust builds debug records: slower


@dataclass(frozen=True)
class Bench:
    brokers: str
    streams_dir: Path
    scale: float
    quix_python: Path | None

    @property
    def quix(self) -> list[str]:
        python = self.quix_python or cached_quix_python()
        return [str(python), "-m", "benchmarks.service.peers.quix"]

    def scaled(self, count: int) -> int:
        return max(1, round(count * self.scale))

    def path(self, name: str) -> Path:
        return self.streams_dir / f"{name}.csv.gz"

    def samples(self, name: str = "elec") -> list[Sample]:
        return list(SampleFile(self.path(name)))

    @contextmanager
    def topics(self, data: str = "elec") -> Iterator[Trial]:
        """A trial with nothing started yet."""
        with (
            TemporaryDirectory() as folder,
            closing(Trial(self.brokers, Path(folder), self.samples(data))) as trial,
        ):
            yield trial

    @contextmanager
    def trial(self, command: list[str], data: str = "elec", **settings: str) -> Iterator[Trial]:
        """A trial with one process, warmed up."""
        with self.topics(data) as trial:
            trial.start(command, **settings)
            trial.warm_up()
            yield trial
