"""A worker's data directory: a folder for each changelog, and in it a table for each partition."""

import fcntl
import re
from collections.abc import Container, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from shutil import rmtree

from icsl_stream.errors import IcslError
from icsl_stream.worker.state.table import delete_table

TOPIC_FILE = "topic"  # names a folder's changelog, since deployments may share a directory


class DataDir:
    """The folders of one deployment in a data directory, which others may share.

    A folder is named for its changelog topic's id, so that its tables are never taken for those of
    a recreated topic.
    """

    def __init__(self, root: Path, changelog: str) -> None:
        self._root = root.absolute()
        self._changelog = changelog

    def make_folder(self, changelog_id: str) -> Path:
        """The folder for the changelog with this id, which is created if need be."""
        folder = self._root / changelog_id
        try:
            folder.mkdir(parents=True, exist_ok=True)
            if _topic_of(folder) != self._changelog:
                (folder / TOPIC_FILE).write_text(self._changelog)
        except OSError as error:
            raise IcslError(
                f"cannot use the data directory {self._root}: {error.strerror}"
            ) from None
        return folder

    def earlier_tables(self, present: Path) -> list[Path]:
        """The tables outside the folder `present` that no worker has open, the latest first."""
        folders = sorted(set(self._folders()) - {present}, key=lambda each: -each.stat().st_mtime)
        free = []
        for table in (table for folder in folders for table in _tables(folder)):
            with _locking(table) as is_free:
                if is_free:
                    free.append(table)
        return free

    def delete_all_but(self, present: Path, numbers: Container[int]) -> None:
        """Delete all tables but those of these partitions in the folder `present`.

        Any other table would keep events that are forgotten from now on.
        """
        for folder in self._folders():
            for remains in folder.glob("*.deleted"):
                rmtree(remains, ignore_errors=True)
            for table in _tables(folder):
                if folder != present or int(table.name) not in numbers:
                    with _locking(table) as is_free:
                        if is_free:
                            delete_table(table)
            if folder != present and not _tables(folder):
                with suppress(OSError):
                    (folder / TOPIC_FILE).unlink(missing_ok=True)
                    folder.rmdir()

    def _folders(self) -> list[Path]:
        """This deployment's folders, and those of the first release, which name no topic."""
        return [
            folder
            for folder in self._root.iterdir()
            if (topic := _topic_of(folder)) == self._changelog
            or (not topic and re.fullmatch("[0-9a-f]{16}", folder.name))
        ]


def _topic_of(folder: Path) -> str:
    try:
        return (folder / TOPIC_FILE).read_text(errors="replace")
    except OSError:
        return ""


def _tables(folder: Path) -> list[Path]:
    return [path for path in folder.glob("[0-9]*") if path.name.isdecimal()]


@contextmanager
def _locking(table: Path) -> Iterator[bool]:
    """Try to take a table's RocksDB lock, and give whether it was free of other workers."""
    with ExitStack() as stack:
        try:
            lock = stack.enter_context((table / "LOCK").open("a"))
            fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            is_free = True
        except (BlockingIOError, FileNotFoundError):
            is_free = False
        except OSError as error:
            raise IcslError(f"cannot write to {table}: {error.strerror}") from None
        yield is_free
