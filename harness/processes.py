"""Runs `icsl` commands and servers as subprocesses, as users do."""

import os
import secrets
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

ROOT = Path(__file__).parents[1]
ICSL = [sys.executable, "-m", "icsl_stream"]


def icsl(*arguments, env=None, check=True, timeout_s=None):
    done = subprocess.run(
        [*ICSL, *map(str, arguments)],
        env=os.environ | (env or {}),
        capture_output=True,
        text=True,
        timeout=timeout_s,
    )
    assert not check or done.returncode == 0, done.stderr
    return done


def error_of(*arguments, env=None):
    """The one line that a failing command prints."""
    done = icsl(*arguments, env=env, check=False)
    assert done.returncode != 0
    assert done.stdout == ""
    (line,) = done.stderr.splitlines()
    return line


def free_port():
    """A free port below the ephemeral range, so that no client takes it before its server does."""
    while True:
        port = 20_000 + secrets.randbelow(12_000)
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


def wait_for(condition, timeout_s=90):
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return result


class Process(subprocess.Popen):
    """A subprocess whose output goes to a log file."""

    def __init__(self, arguments, env, log_path):
        self.log_path = log_path
        with log_path.open("w") as log:
            super().__init__(arguments, env=os.environ | env, stdout=log, stderr=log)

    @property
    def log(self):
        return self.log_path.read_text()

    def await_log(self, text, times=1):
        wait_for(lambda: self.log.count(text) >= times or self.poll() is not None)
        assert self.log.count(text) >= times, self.log
        return self

    def stop(self):
        self.terminate()
        assert self.wait(15) == 0, self.log


class Processes:
    """Starts `icsl` processes, and kills them all when it is closed."""

    def __init__(self, folder):
        self._folder = folder
        self._started = []

    def start(self, *arguments, env=None):
        log_path = self._folder / f"process-{len(self._started)}.log"
        self._started.append(Process([*ICSL, *map(str, arguments)], env or {}, log_path))
        return self._started[-1]

    def model_worker(self, port, *arguments, env=None):
        process = self.start("model-worker", "--port", port, *arguments, env=env)
        return process.await_log("Model worker ready")

    def close(self):
        for process in self._started:
            process.kill()
            process.wait()
            print(process.args[3:], process.log[-5000:])  # pytest shows it on a failure
