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
COMPACTION_REST = 10  # times its duration, so that forgetting takes a tenth of a core at most
_COMPACTOR = ThreadPoolExecutor(1)
_FILLER = b" filler"  # sorts before the keys that snapshots copy
_UNUSABLE_DISK = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES, errno.EMFILE)


class StateTable:
    """Damaged files are deleted as soon as they are found, so that the table is rebuilt."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._db: Rdict
        self._writing = WriteOptions()
        self._writing.disable_wal = True  # type: ignore[method-assign, assignment]
        self._compaction: Future[None] | None = None
        self._rests_until = 0.0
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
        """There is no write-ahead log: a crash loses the writes since the last flush."""
        try:
            self._db.flush(wait=False)
        except Exception as error:
            raise self._failure(error) from None

    def start_compaction(self) -> bool:
        """Rewrite all files in the background, which removes the bytes of deleted entries.

        Returns False if it is too soon after the last time.
        """
        if monotonic() < self._rests_until:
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
        self._rests_until = monotonic() + COMPACTION_REST * (monotonic() - began)

    def _delete(self) -> None:
        self.close()
        delete_table(self._path)

    def _failure(self, error: BaseException) -> IcslError:
        """rocksdict raises nothing but `Exception`, so its text must tell the cause."""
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
    """Under another name first, so that a crash cannot leave a part that looks whole."""
    doomed = path.with_suffix(".deleted")
    rmtree(doomed, ignore_errors=True)
    with suppress(FileNotFoundError):
        path.rename(doomed)
    rmtree(doomed, ignore_errors=True)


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
