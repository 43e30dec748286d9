"""What all parts share: the broker, the data, the scale and the services' commands."""

import os
import subprocess
import sys
import time
import venv
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4
from zlib import crc32

from benchmarks.service.trial import Trial
from harness.broker import apache_kafka
from harness.processes import ICSL, free_port
from icsl_stream.evaluation.files.sample_file import SampleFile
from icsl_stream.evaluation.samples import Sample

WORKER = [*ICSL, "worker"]
STOCK_FAUST = [sys.executable, "-m", "benchmarks.service.peers.stock_faust", "worker"]
STOCK_FAUST += ["--loglevel", "info"]  # at its default level Faust builds debug records: slower
QUIX_REQUIREMENTS = Path(__file__).parent / "peers/requirements.txt"


@dataclass(frozen=True)
class Bench:
    """The set-up of one run of the benchmarks, from which each part starts its trials."""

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


@contextmanager
def started_bench(
    streams_dir: Path, brokers: str | None = None, scale: float = 1, quix_python: Path | None = None
) -> Iterator[Bench]:
    """Without `brokers`, it starts Apache Kafka."""
    with (
        TemporaryDirectory() as folder,
        nullcontext(brokers) if brokers else apache_kafka(Path(folder), free_port()) as address,
    ):
        yield Bench(address, streams_dir, scale, quix_python)


def restart_seconds(trial: Trial, streams: Iterable[str], disk: str = "", **settings: str) -> float:
    """The time from a worker's launch until each stream answers with all its labels learned.

    Without a `disk`, it starts on an empty one.
    """
    trial.stop()
    launched = time.monotonic()
    trial.start(WORKER, disk or uuid4().hex, **settings)
    trial.check_labels(streams)
    return time.monotonic() - launched


def cached_quix_python() -> Path:
    """The interpreter of a virtual environment with Quix Streams, which is made on first use."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = cache / "icsl-stream" / f"quix-{crc32(QUIX_REQUIREMENTS.read_bytes())}"
    python = folder / "bin/python"
    installed = folder / ".installed"
    if not installed.exists():
        print(f"Installing Quix Streams in {folder}", file=sys.stderr)
        venv.create(folder, clear=True, symlinks=True, with_pip=True)
        install = [python, "-m", "pip", "install", "--quiet", "--requirement", QUIX_REQUIREMENTS]
        subprocess.run(install, check=True, stdout=sys.stderr)
        installed.touch()
    return python
