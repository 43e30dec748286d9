import os
import shutil
import subprocess
import sys

import pytest

from harness.driver import Driver, event, label, prequential, threshold_task
from icsl_stream.compiled import PACKAGE, SOURCES
from icsl_stream.evaluation.warm_up import warm_up

SCRIPT = """
import numpy as np
from icsl_stream.models.builtin.scaling import Scaling
print(Scaling(np.zeros(1), np.ones(1))(np.array([[np.nan]])).item())
"""


def run_script(cache, folder="."):
    """Returns what it printed, and whether it said that it was compiling."""
    env = os.environ | {"XDG_CACHE_HOME": str(cache)}
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT], env=env, cwd=folder, capture_output=True, check=True
    )
    return float(done.stdout), b"Compiling" in done.stderr


@pytest.mark.parametrize(("mode", "is_cached"), [(None, True), (0o777, False)])
def test_machine_code_is_cached_only_in_a_private_folder(tmp_path, mode, is_cached):
    folder = tmp_path / "icsl-stream/numba"
    if mode:
        folder.mkdir(parents=True)
        folder.chmod(mode)
    assert [run_script(tmp_path) for _ in range(2)] == [(0, True), (0, not is_cached)]
    assert any(folder.rglob("*.nbc")) == is_cached
    assert folder.stat().st_mode & 0o777 == (mode or 0o700)


def test_it_runs_where_no_cache_can_be_made(tmp_path):
    (tmp_path / "file").touch()
    assert run_script(tmp_path / "file") == (0, True)


def test_an_edit_to_another_compiled_file_is_noticed_and_the_package_gets_no_machine_code(tmp_path):
    copy = tmp_path / PACKAGE.name
    shutil.copytree(PACKAGE, copy, ignore=shutil.ignore_patterns("__pycache__"))
    assert run_script(tmp_path / "cache", tmp_path) == (0, True)
    with (copy / "models/builtin/vector_math.py").open("a") as file:
        file.write("ZERO = np.float32(7)\n")
    assert run_script(tmp_path / "cache", tmp_path) == (7, True)
    assert not any(copy.rglob("*.nb[ci]"))


def compiled_files():
    paths = PACKAGE.rglob("*.py")
    return {path for path in paths if "from icsl_stream.compiled import" in path.read_text()}


def test_the_cache_is_keyed_by_every_file_that_has_compiled_code():
    assert compiled_files() <= {path for pattern in SOURCES for path in PACKAGE.glob(pattern)}


def test_after_the_warm_up_no_stream_has_anything_compiled():
    warm_up()
    rows, labels = threshold_task(2600)
    rows = [row | {"card": f"c{at % 50}", f"rare{at % 3}": at % 2} for at, row in enumerate(rows)]
    driver = Driver()
    driver.run(event("empty", {}), label("empty", "up"), *prequential(rows[:1900], labels[:1900]))
    driver.restart()
    driver.run(label(1899, "other"), event("asked", rows[0], explain=True))
    driver.ask("forget", ids=["1800"])
    driver.run(*prequential(rows[1900:], labels[1900:], 1900))
    assert {each.status for each in driver.predictions[200:]} == {"ok"}

    names = (
        ".".join(p.relative_to(PACKAGE.parent).with_suffix("").parts) for p in compiled_files()
    )
    values = (value for name in names for value in vars(sys.modules[name]).values())
    versions = {each.__name__: len(each.signatures) for each in values if hasattr(each, "py_func")}
    assert set(versions.values()) == {1}, versions
