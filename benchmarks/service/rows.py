"""The input: a file's rows, dealt out to streams and repeated under new ids as needed."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, count, islice, zip_longest
from typing import NamedTuple
from zlib import crc32

from icsl_stream.evaluation.samples import Sample
from icsl_stream.features.reader import Features
from icsl_stream.worker.routing.router import partition_of


class Row(NamedTuple):
    stream: str
    id: str
    features: Features
    label: str | None


def stream_rows(
    samples: Sequence[Sample], stream: str, numbers: Iterable[int], first_sample: int = 0
) -> Iterator[Row]:
    for number in numbers:
        sample = samples[(first_sample + number) % len(samples)]
        yield Row(stream, f"{stream}-{number}", sample.features, sample.label)


def interleaved(samples: Sequence[Sample], numbers: Mapping[str, Iterable[int]]) -> Iterator[Row]:
    """Round robin. Each stream starts at its own place in the file."""
    streams = (stream_rows(samples, s, own, crc32(s.encode())) for s, own in numbers.items())
    return filter(None, chain.from_iterable(zip_longest(*streams)))


def unlabelled(rows: Iterable[Row]) -> Iterator[Row]:
    return (Row(stream, event_id, features, None) for stream, event_id, features, _ in rows)


def names(prefix: str, streams: int) -> list[str]:
    return [f"{prefix}{number}" for number in range(streams)]


def names_on_each_partition(prefix: str, partitions: int, each: int = 1) -> list[str]:
    def on(partition: int) -> Iterator[str]:
        candidates = (f"{prefix}{number}" for number in count())
        return (name for name in candidates if partition_of(name, partitions) == partition)

    return [name for partition in range(partitions) for name in islice(on(partition), each)]
