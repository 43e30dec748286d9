"""One worker's place: its data directory, its log, and the process that runs there now."""

import os
import re
import resource
import signal
import subprocess
import time
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from threading import Thread

from harness.processes import ICSL

SIGTERM_LIMIT_S = 10
FULL_DISK = re.compile(r"icsl: .*(File too large|disk is full|full disk)")
# What a worker says if it is started while a fault has the broker down, or a topic misconfigured
# or deleted.
CANNOT_START = re.compile(
    r"icsl: .*(no Kafka broker answers|gives no answer|Timed out|Broker transport failure"
    r"|has max\.message\.bytes=|there is no topic|Unknown topic or partition)"
)


@cache
def _help_cpu_s():
    with subprocess.Popen([*ICSL, "worker", "--help"], stdout=subprocess.DEVNULL) as process:
        usage = os.wait4(process.pid, 0)[2]
    return usage.ru_utime + usage.ru_stime


class Worker:
    """A worker that can be killed and restarted. Any exit that was not asked for is checked."""

    def __init__(self, name, env, folder, report):
        self.name = name
        self.disk = folder / name
        self.old_disk = folder / f"{name}-earlier"
        self._env = env
        self._report = report
        self._log_path = folder / f"{name}.log"
        self.disk.mkdir()
        self.start()

    def start(self):
        self.is_ready = self._disk_was_full = False
        self._lines = []
        # The log goes through a pipe, which a limit on file sizes does not touch.
        self._process = subprocess.Popen(
            [*ICSL, "worker", "--data-dir", self.disk],
            env=os.environ | self._env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
        )
        self.note(f"started as process {self._process.pid}")
        self._copier = Thread(target=self._copy_log, daemon=True)
        self._copier.start()

    @property
    def has_exited(self):
        return self._process.poll() is not None

    @property
    def cpu_s(self):
        fields = Path(f"/proc/{self._process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def note(self, text):
        self._write(f"--- {time.strftime('%T')} {text}\n")

    def restart_if_exited(self):
        if self.has_exited:
            self._judge_exit(expected=None)
            self.start()

    def kill(self):
        self._signal(signal.SIGKILL)
        self._judge_exit(expected=-signal.SIGKILL)

    def terminate(self):
        # A worker cannot catch a signal before it has read its command line. CPU time measures
        # that alike on a busy machine and an idle one.
        while not self.has_exited and self.cpu_s < 2 * _help_cpu_s():
            time.sleep(0.01)
        since = time.monotonic()
        self._signal(signal.SIGTERM)
        try:
            self._process.wait(SIGTERM_LIMIT_S)
        except subprocess.TimeoutExpired:
            self._fail(f"still ran {SIGTERM_LIMIT_S} s after SIGTERM")
            self.kill()
        else:
            self._judge_exit(expected=0)
        self._report.sigterm_s.append(time.monotonic() - since)

    @contextmanager
    def frozen(self):
        self._process.send_signal(signal.SIGSTOP)
        with suppress(ChildProcessError):
            os.waitid(os.P_PID, self._process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        self.note("frozen")
        yield
        self.note("woken")
        self._process.send_signal(signal.SIGCONT)

    @contextmanager
    def disk_full(self):
        self._disk_was_full = True  # RocksDB may report it only after there is room again
        self.note("the disk is full")
        usual = resource.getrlimit(resource.RLIMIT_FSIZE)
        self._limit_files((0, usual[1]))
        yield
        self._limit_files(usual)

    def close(self):
        self._process.kill()
        self._process.wait()

    def _limit_files(self, limits):
        if not self.has_exited:
            resource.prlimit(self._process.pid, resource.RLIMIT_FSIZE, limits)

    def _signal(self, number):
        self.note(number.name)
        self._report.signals[f"{number.name} {'after' if self.is_ready else 'before'} ready"] += 1
        self._process.send_signal(number)

    def _judge_exit(self, expected):
        status = self._process.wait()
        self._copier.join()
        self.note(f"exited with {status}")
        if status == expected:
            return
        last_line = "".join(self._lines[-1:])
        # Python has dropped its signal handlers by the time that it is all but gone.
        gave_up = status == 1 or (status == -signal.SIGTERM and expected == 0)
        if gave_up and self._disk_was_full and FULL_DISK.match(last_line):
            self._report.explained_exits["full disk"] += 1
        elif gave_up and not self.is_ready and CANNOT_START.match(last_line):
            self._report.explained_exits["started during an outage"] += 1
        else:
            self._report.unexpected_exits += 1
            self._fail(f"exited with {status}" + " after SIGTERM" * (expected == 0))

    def _fail(self, text):
        tail = "".join(f"\n    | {line.rstrip()[:300]}" for line in self._lines[-8:])
        self._report.fail(f"{self.name} {text}{tail}")

    def _copy_log(self):
        with self._process.stdout as lines:
            for line in lines:
                self.is_ready |= "Worker ready" in line
                self._lines.append(line)
                self._write(line)

    def _write(self, text):
        with self._log_path.open("a") as log:
            log.write(text)
