import os
import subprocess
import sys

import pytest

SCRIPT = """
import numpy as np
from icsl_stream.features.history.counting import mixed
print(mixed(np.uint64(1), 2.0))
"""


@pytest.mark.parametrize(("mode", "is_cached"), [(None, True), (0o777, False)])
def test_machine_code_is_cached_only_in_a_private_folder(tmp_path, mode, is_cached):
    folder = tmp_path / "icsl-stream/numba"
    if mode:
        folder.mkdir(parents=True)
        folder.chmod(mode)
    env = os.environ | {"XDG_CACHE_HOME": str(tmp_path)}
    assert int(subprocess.check_output([sys.executable, "-c", SCRIPT], env=env)) > 0
    assert any(folder.rglob("*.nbc")) == is_cached
    assert folder.stat().st_mode & 0o777 == (mode or 0o700)
