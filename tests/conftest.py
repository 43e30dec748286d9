import os

import pytest
from hypothesis import settings

from harness.broker import NoKafkaError, apache_kafka
from harness.checkpoint import save_random_checkpoint
from harness.deployment import Deployment
from harness.processes import ROOT, Processes, free_port

# Before torch is imported: its idle threads would spin on the core that other tests need.
os.environ["OMP_NUM_THREADS"] = "1"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _no_settings_from_the_shell(monkeypatch):
    for name in [name for name in os.environ if name.startswith("ICSL_")]:
        monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def brokers(tmp_path_factory):
    if running := os.environ.get("TEST_BROKERS"):
        yield running
        return
    try:
        with apache_kafka(tmp_path_factory.mktemp("kafka"), free_port()) as address:
            yield address
    except NoKafkaError as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    path = tmp_path_factory.mktemp("weights") / "small.ckpt"
    return save_random_checkpoint(path, emsize=32, nlayers=2, nhead=2)


@pytest.fixture
def registered(tmp_path, monkeypatch):
    """Installs a package that registers the model `neighbours`, here and for new processes."""
    package = tmp_path / "packages/mine-1.0.dist-info"
    package.mkdir(parents=True)
    (package / "METADATA").write_text("Name: mine\nVersion: 1.0\n")
    (package / "entry_points.txt").write_text(
        "[icsl_stream.models]\nneighbours = tests.support.networks:Neighbours\nbroken = no.such:Net"
    )
    monkeypatch.syspath_prepend(package.parent)
    monkeypatch.setenv("PYTHONPATH", f"{package.parent}{os.pathsep}{ROOT}")


@pytest.fixture
def processes(tmp_path):
    started = Processes(tmp_path)
    yield started
    started.close()


@pytest.fixture
def deployment(brokers, processes, tmp_path):
    return Deployment(brokers, processes, tmp_path)
