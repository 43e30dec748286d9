"""The virtual environment that Quix Streams runs in."""

import os
import subprocess
import sys
import venv
from pathlib import Path
from zlib import crc32

REQUIREMENTS = Path(__file__).with_name("requirements.txt")


def cached_quix_python() -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = cache / "icsl-stream" / f"quix-{crc32(REQUIREMENTS.read_bytes())}"
    python, installed = folder / "bin/python", folder / ".installed"
    if not installed.exists():
        print(f"Installing Quix Streams in {folder}", file=sys.stderr)
        venv.create(folder, clear=True, symlinks=True, with_pip=True)
        install = [python, "-m", "pip", "install", "--quiet", "--requirement", REQUIREMENTS]
        subprocess.run(install, check=True, stdout=sys.stderr)
        installed.touch()
    return python
