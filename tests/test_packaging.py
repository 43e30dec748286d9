import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from harness.processes import ROOT


def run(*arguments, **options):
    done = subprocess.run(arguments, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def wheel(folder):
    run(sys.executable, "-m", "build", "--outdir", folder, ROOT)  # by way of the sdist
    return next(folder.glob("*.whl"))


def git_url(_):
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_the_demo_runs_when_installed_outside_the_checkout(tmp_path, source):
    """The new environment borrows this one's libraries, but not its link to the checkout."""
    venv.create(tmp_path / "env", with_pip=True)
    python = tmp_path / "env/bin/python"
    run(python, "-m", "pip", "install", "--no-deps", source(tmp_path))
    packages = next(tmp_path.glob("env/lib/*/site-packages"))
    (packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    found = run(python, "-c", "import icsl_stream; print(icsl_stream.__file__)", cwd=tmp_path)
    assert Path(found).is_relative_to(packages)
    result = run(tmp_path / "env/bin/icsl", "demo", "--limit", "1000", "--json", cwd=tmp_path)
    assert json.loads(result)["predictions"] == 1000


@pytest.fixture
def compose():
    for command in (["docker", "compose"], ["docker-compose"]):
        if shutil.which(command[0]):
            version = subprocess.run([*command, "version"], capture_output=True)
            if version.returncode == 0:
                return command
    return (pytest.fail if os.environ.get("CI") else pytest.skip)("Docker Compose is not installed")


def test_the_compose_file_is_valid_and_safe(compose, monkeypatch):
    def services(*profile):
        return json.loads(run(*compose, *profile, "config", "--format", "json", cwd=ROOT))[
            "services"
        ]

    assert not services()["worker"]["environment"]["ICSL_MODEL"]
    monkeypatch.setenv("ICSL_MODEL_TOKEN", "a-token")
    everything = services("--profile", "gpu", "--profile", "monitoring")
    assert everything["worker"]["environment"]["ICSL_MODEL"] == "blend"
    for name in ("worker", "model-worker"):
        assert everything[name]["environment"]["ICSL_MODEL_TOKEN"] == "a-token"
    assert set(services()) == {"kafka", "topics", "worker"}
    assert set(everything) - set(services()) == {"model-worker", "prometheus", "grafana"}
    assert everything["worker"]["environment"]["ICSL_WEB_NAMES"] == "worker"
    for name, service in everything.items():
        assert service["user"] not in ("root", "0")
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", []))
        assert name == "topics" or (service["healthcheck"] and service["volumes"])
        for volume in service.get("volumes", []):
            if volume["type"] == "bind":
                assert volume["read_only"]
                assert Path(volume["source"]).is_dir()
