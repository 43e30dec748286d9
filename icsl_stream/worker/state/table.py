"""One partition's state in RocksDB: a copy of what its changelog holds."""

import errno
import os
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import cache
from pathlib import Path
from shutil import rmtree
from time import monotonic

from rocksdict import (
    BlockBasedOptions,
    BottommostLevelCompaction,
    Cache,
    CompactOptions,
    DBCompressionType,
    Options,
    Rdict,
    ReadOptions,
    WriteBatch,
    WriteOptions,
)

from icsl_stream.engine.state.transaction import Changes
from icsl_stream.errors import IcslError, RetriableError

WRITE_BUFFER_BYTES = 16 << 20  # for each partition
BLOCK_CACHE_BYTES = 64 << 20  # for all
# The pause after a compaction, as a multiple of its duration, so that forgetting takes about a
# tenth of a core at most.
COMPACTION_PAUSE_FACTOR = 10
_COMPACTOR = ThreadPoolExecutor(1)
_FILLER = b" filler"  # sorts before the keys that snapshots copy
_UNUSABLE_DISK = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES, errno.EMFILE)


class StateTable:
    """A RocksDB database of byte keys and values, which the engine reads as its store.

    If its files turn out to be damaged they are deleted, and a `RetriableError` has the table
    rebuilt from the changelog.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._db: Rdict
        self._writing = WriteOptions()
        self._writing.disable_wal = True  # type: ignore[method-assign, assignment]
        self._compaction: Future[None] | None = None
        self._next_compaction_at = 0.0
        self._open()

    def get(self, key: bytes) -> bytes | None:
        try:
            return self._db.get(key)
        except Exception as error:
            raise self._failure(error) from None

    def scan(self, prefix: bytes) -> Iterator[tuple[bytes, bytes]]:
        return self.between(prefix, prefix + b"\xff")  # no name starts with that byte

    def between(self, start: bytes, end: bytes) -> Iterator[tuple[bytes, bytes]]:
        bounds = ReadOptions()
        bounds.set_iterate_upper_bound(end)
        cursor = self._db.iter(bounds)
        cursor.seek(start)
        while cursor.valid():
            yield cursor.key(), cursor.value()
            cursor.next()
        try:
            cursor.status()  # a damaged block looks like the end until this is asked
        except Exception as error:
            del cursor  # it holds the files open
            raise self._failure(error) from None

    def write(self, changes: Changes) -> None:
        batch = WriteBatch(raw_mode=True)
        for key, value in changes.items():
            if value is None:
                batch.delete(key)
            else:
                batch.put(key, value)
        try:
            self._db.write(batch, self._writing)
        except Exception as error:
            raise self._failure(error) from None

    def flush(self) -> None:
        """Start writing the memtable to disk. A crash loses what came after the last flush.

        RocksDB's own write-ahead log is off, since the changelog serves as one.
        """
        try:
            self._db.flush(wait=False)
        except Exception as error:
            raise self._failure(error) from None

    def start_compaction(self) -> bool:
        """Rewrite all files in the background, which removes the bytes of deleted entries.

        Returns False if it is too soon after the last time.
        """
        if monotonic() < self._next_compaction_at:
            return False
        self._compaction = _COMPACTOR.submit(self._compact)
        return True

    def has_compacted(self) -> bool:
        assert self._compaction
        if not self._compaction.done():
            return False
        if error := self._compaction.exception():
            raise self._failure(error)
        return True

    def clear(self) -> None:
        self._delete()
        self._open()

    def close(self) -> None:
        if self._compaction and not self._compaction.cancel() and not self._compaction.done():
            self._db.cancel_all_background(False)
            wait([self._compaction])
        with suppress(Exception):  # what cannot be flushed is replayed
            self._db.close()

    def _open(self) -> None:
        try:
            self._db = Rdict(str(self._path), _options())
        except Exception as error:
            raise self._failure(error) from None

    def _compact(self) -> None:
        began = monotonic()
        options = CompactOptions()
        options.set_bottommost_level_compaction(BottommostLevelCompaction.force_optimized())
        self._db.compact_range(None, None, options)
        # The manifest names the first and last key of the old files until one more is written.
        self._db.put(_FILLER, b"", self._writing)
        self._db.flush(wait=True)
        self._next_compaction_at = monotonic() + COMPACTION_PAUSE_FACTOR * (monotonic() - began)

    def _delete(self) -> None:
        self.close()
        delete_table(self._path)

    def _failure(self, error: BaseException) -> IcslError:
        """The error to raise for one of rocksdict's, after deleting the table if it is damaged.

        rocksdict raises nothing but `Exception`, so the text has to tell the cause.
        """
        for cause in map(os.strerror, _UNUSABLE_DISK):
            if cause in str(error):
                return IcslError(f"cannot write to {self._path}: {cause}")
        if "/LOCK" in str(error):
            return RetriableError(
                f"another worker is using {self._path}: give each its own data_dir"
            )
        self._delete()
        return RetriableError(
            f"{self._path} was damaged, and is rebuilt from the changelog: {error}"
        )


def delete_table(path: Path) -> None:
    """Delete a table's folder. It is renamed first, so a crash leaves nothing that looks whole."""
    renamed = path.with_suffix(".deleted")
    rmtree(renamed, ignore_errors=True)
    with suppress(FileNotFoundError):
        path.rename(renamed)
    rmtree(renamed, ignore_errors=True)


@cache
def _options() -> Options:
    blocks = BlockBasedOptions()
    blocks.set_block_cache(Cache(BLOCK_CACHE_BYTES))
    blocks.set_bloom_filter(10, False)  # most lookups are of new ids
    options = Options(raw_mode=True)
    options.set_block_based_table_factory(blocks)
    options.set_write_buffer_size(WRITE_BUFFER_BYTES)
    options.set_memtable_prefix_bloom_ratio(0.02)
    options.set_memtable_whole_key_filtering(True)
    options.set_compression_type(DBCompressionType.lz4())
    options.set_keep_log_file_num(2)
    options.set_max_manifest_file_size(1)  # each change starts a new one, without the history
    return options
