"""The CPU, RAM and disk that a process and its children have used, and the changelog's size."""

from contextlib import closing
from pathlib import Path

import psutil

from icsl_stream.kafka.cluster import Cluster
from icsl_stream.kafka.reader import TopicReader


def family(pid: int) -> list[psutil.Process]:
    process = psutil.Process(pid)
    return [process, *process.children(recursive=True)]


def cpu_seconds(pid: int) -> float:
    times = (process.cpu_times() for process in family(pid))
    return sum(t.user + t.system + t.children_user + t.children_system for t in times)


def broker_pid(brokers: str) -> int | None:
    """The process that listens on the broker's port, if it is on this machine and can be seen."""
    port = int(brokers.rpartition(":")[2])
    listening = (each for each in psutil.net_connections() if each.status == psutil.CONN_LISTEN)
    return next((each.pid for each in listening if each.laddr.port == port), None)


def peak_ram_bytes(pid: int) -> int:
    """Linux only."""
    statuses = (Path(f"/proc/{process.pid}/status").read_text() for process in family(pid))
    return sum(1024 * int(status.partition("VmHWM:")[2].split()[0]) for status in statuses)


def disk_bytes(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def megabytes(size: int) -> str:
    return f"{size / 1e6:,.1f}"


def changelog_bytes(cluster: Cluster) -> int:
    """The size of the changelog's keys and values, before Kafka's compression."""
    starts = cluster.first_offsets(cluster.partitions(cluster.topics.changelog))
    with closing(TopicReader(cluster.settings, starts)) as reader:
        return sum(len(m.key() or b"") + len(m.value() or b"") for m in reader.until_end())
