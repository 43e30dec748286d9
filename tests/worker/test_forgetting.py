"""What is forgotten leaves the workers' files."""

import random
import shutil
from contextlib import closing, suppress

import pytest

from harness.driver import command, event, label
from harness.processes import wait_for
from icsl_stream.worker.routing.router import partition_of
from icsl_stream.worker.state.data_dir import DataDir
from icsl_stream.worker.state.table import StateTable
from tests.support.log import TOPICS, Logs, replayed


def secret(seed):
    """Text that compression leaves as it is."""
    return "".join(random.Random(seed).sample([chr(code) for code in range(0x430, 0x450)], 12))


def folders(data_dir):
    return [path.parent for path in data_dir.glob("*/topic")]


def holds(folder, text):
    """RocksDB leaves out the start that a key shares with the one before."""
    for path in folder.rglob("*"):
        with suppress(FileNotFoundError, IsADirectoryError):  # RocksDB may be at work
            if text[2:].encode() in path.read_bytes():
                return True
    return False


def purge(journal):
    wait_for(lambda: journal.purge() or not journal.has_erased_bytes)


def test_no_file_of_a_running_or_restarted_worker_keeps_a_forgotten_event(deployment, tmp_path):
    def forget(number):
        deployment.icsl("memory", "forget", secret(number), "--stream", streams[number])

    def is_on_disk(number, *disks):
        texts = secret(number), secret(10 + number)
        return any(holds(tmp_path / disk, text) for disk in disks for text in texts)

    streams = {partition_of(name, 2): name for name in "abcdefgh"}
    first = deployment.create(partitions=2).worker(disk="first")
    for number, stream in streams.items():
        id = secret(number)
        features = {"name": secret(10 + number)}
        deployment.send([event(id, features, stream=stream), label(id, "up", stream=stream)])
    deployment.settle()
    first.stop()  # which writes all to its files
    assert is_on_disk(0, "first")
    assert is_on_disk(1, "first")
    stopped = tmp_path / "stopped"
    shutil.copytree(tmp_path / "first", stopped)
    (folder,) = folders(stopped)
    shutil.copytree(folder, stopped / ("0" * 15 + "1"))  # as of an earlier changelog

    first = deployment.worker(disk="first")
    second = deployment.worker(disk="second")
    first.await_log("Worker ready", times=2)
    forget(0)
    forget(1)
    wait_for(lambda: not any(is_on_disk(number, "first", "second") for number in streams))

    first.stop()
    second.stop()
    deployment.worker(disk="stopped")
    assert not any(is_on_disk(number, "stopped") for number in streams)
    assert folders(stopped) == [folder]


@pytest.mark.parametrize("is_one_batch", [False, True])
def test_a_forgotten_id_leaves_the_owners_files_and_those_that_replay_it(tmp_path, is_one_batch):
    logs = Logs()
    (own, other) = (StateTable(tmp_path / name) for name in ("own", "other"))
    processor = logs.start(own)
    logs.add_input([event(secret(0), {"a": 1}), event(secret(1), {"a": 2})])
    if not is_one_batch:  # else the id is in the outputs of the batch that forgets it
        logs.run(processor)
    logs.add_input([command("forget", ids=[secret(0)])], first_offset=2)
    logs.run(processor, envelopes_per_round=2)
    assert secret(0).encode() not in b"".join(logs.values[TOPICS.changelog][logs.first :])

    for journal in processor.journal, replayed(other, logs.values[TOPICS.changelog]):
        purge(journal)
        journal.table.close()
    assert holds(tmp_path / "own", secret(1))
    assert not holds(tmp_path, secret(0))


def test_no_file_names_a_deleted_key_that_was_the_last_of_its_file(tmp_path):
    with closing(StateTable(tmp_path / "0")) as table:
        table.write({b"a": b"", secret(0).encode(): b""})
    with closing(StateTable(tmp_path / "0")) as table:
        table.write({secret(0).encode(): None})
        assert holds(tmp_path, secret(0))
        assert table.start_compaction()
        wait_for(table.has_compacted)
        assert not holds(tmp_path, secret(0))


def test_a_table_can_be_closed_and_opened_while_it_is_being_compacted(tmp_path):
    contents = {b"k%d" % n: random.Random(n).randbytes(100_000) for n in range(300)}
    for _ in range(3):
        with closing(StateTable(tmp_path / "0")) as table:
            table.write(contents)
            table.start_compaction()
    with closing(StateTable(tmp_path / "0")) as table:
        assert dict(table.scan(b"k")) == contents


def test_other_deployments_and_workers_can_share_a_data_directory(deployment, tmp_path):
    worker = deployment.create(partitions=1).worker()
    root = tmp_path / "disk"
    (running,) = folders(root)
    (root / "notes/0").mkdir(parents=True)
    stopped = DataDir(root, "other.state-changelog").make_folder("f" * 16)
    StateTable(stopped / "0").close()
    DataDir(root, deployment.topic("state-changelog")).delete_all_but(running, [])
    assert all((folder / "0").exists() for folder in (running, stopped, root / "notes"))
    assert DataDir(root, deployment.topic("state-changelog")).earlier_tables(stopped) == []
    worker.stop()
    DataDir(root, deployment.topic("state-changelog")).delete_all_but(running, [])
    assert not (running / "0").exists()
