"""The settings that all workers of a deployment should share, and how two sets of them compare.

They are every setting but those that describe one process or how it connects. So a new setting
is covered by itself, and no password, token or address is among them.
"""

import zlib
from collections.abc import Iterator
from datetime import timedelta
from functools import cache
from typing import Any, cast

import orjson
from msgspec import Struct
from pydantic import BaseModel, TypeAdapter

from icsl_stream.memory.factory import Strategy
from icsl_stream.memory.retrieval import POOL_FACTOR
from icsl_stream.models.factory import model_factory
from icsl_stream.models.networks.backend import Backend
from icsl_stream.settings import Settings, StreamSettings, checked_settings
from icsl_stream.settings.deployment import NetworkSettings, SecuritySettings, WebSettings
from icsl_stream.settings.values import Duration

Values = dict[str, Any]  # JSON values, by names such as "label_wait" and "events.topic"

_NOT_SHARED = {
    *SecuritySettings.model_fields,
    *NetworkSettings.model_fields,
    *WebSettings.model_fields,
    *("brokers", "registry", "model_url", "data_dir", "cache_mb"),
    *("prefix", "partitions", "replicas"),  # the topics themselves hold these
    "streams",  # compared stream by stream
}
# Values that are no settings themselves: the sizes of memory that several settings result in.
_ROWS = "the memory's rows (by model, memory, short_term_rows and long_term_rows)"
_LONG_TERM_ROWS = "the memory's long-term rows (by model, memory and long_term_rows)"
_LONG_MEMORY = "the long memory's megabytes (by model, memory and long_memory_mb)"
# Lowering one of these deletes stored state.
_LIMITS = ("label_wait", "max_ids", "max_features", _ROWS, _LONG_TERM_ROWS, _LONG_MEMORY)
_INPUTS = ("events.topic", "labels.topic")
_UNITS_S = {"d": 86_400, "h": 3600, "m": 60, "s": 1}


class SharedSettings(Struct, frozen=True):
    """The shared settings of one worker, in the form that the changelog stores.

    So that releases can be compared, a name that is missing has its default, and a name that this
    release does not know is ignored.
    """

    values: Values
    streams: dict[str, Values]  # only where a stream's table differs from `values`

    @classmethod
    def of(cls, settings: Settings) -> "SharedSettings":
        values = _values_of(settings)
        streams = {}
        for stream, table in settings.streams.items():
            own = {name: v for name, v in _values_of(table).items() if v != values[name]}
            if own:
                streams[stream] = own
        return cls(values, streams)

    @classmethod
    def unpack(cls, packed: bytes) -> "SharedSettings":
        return cls(*orjson.loads(zlib.decompress(packed)))

    def pack(self) -> bytes:
        """The stored form. It is compressed, since it goes into every batch of the changelog."""
        return zlib.compress(orjson.dumps([self.values, self.streams]))

    @property
    def input_topics(self) -> list[str]:
        """The user's topics that these settings read."""
        return [topic for name in _INPUTS for topic in self.values.get(name, ())]

    def differences(self, other: "SharedSettings") -> list[str]:
        """A phrase for each setting that differs: "NAME is OURS here and THEIRS there"."""
        return [
            f"{where}{name} is {_shown(ours)} here and {_shown(theirs)} there"
            for where, name, theirs, ours in self._changes_from(other)
        ]

    def losses(self, before: "SharedSettings") -> list[str]:
        """A phrase for each thing that the settings `before` keep, and these would lose."""
        found = []
        for where, name, old, new in self._changes_from(before):
            if name in _LIMITS and _size(new) < _size(old):
                found.append(f"{where}{name} would fall from {_shown(old)} to {_shown(new)}")
            elif (name, new) == ("history", "off"):
                found.append(f"{where}history would be turned off")
            elif name in _INPUTS and (dropped := [topic for topic in old if topic not in new]):
                found.append(f"{name} would no longer have {', '.join(dropped)}")
        return found

    def _changes_from(self, before: "SharedSettings") -> Iterator[tuple[str, str, Any, Any]]:
        """For each change: words that name any stream, the setting, the old value and the new."""
        old = _defaults() | before.values
        new = _defaults() | self.values
        for name in _defaults():
            if old[name] != new[name]:
                yield "", name, old[name], new[name]
        for stream in sorted(before.streams.keys() | self.streams.keys()):
            old_table = before.streams.get(stream, {})
            new_table = self.streams.get(stream, {})
            for name in _defaults():
                values = old_table.get(name, old[name]), new_table.get(name, new[name])
                if (name in old_table or name in new_table) and values[0] != values[1]:
                    yield f"for the stream {stream}, ", name, *values


@cache
def _defaults() -> Values:
    return _values_of(checked_settings({}))


def _values_of(settings: StreamSettings) -> Values:
    # The model is only asked for its sizes, so its network needs no backend.
    model = model_factory(lambda _: cast(Backend, None))("", settings)
    _, short, long = Strategy.of(settings, model.short_term_rows, model.long_term_rows)
    if settings.memory == "retrieval":
        long *= POOL_FACTOR
    megabytes = settings.long_memory_mb * settings.has_long_memory
    sizes = {_ROWS: short + long, _LONG_TERM_ROWS: long, _LONG_MEMORY: megabytes}
    return _flattened(settings, _NOT_SHARED) | sizes


def _flattened(table: BaseModel, left_out: set[str]) -> Values:
    """A table of settings as one level of JSON values.

    Pydantic's JSON mode masks any secret that a later release may add.
    """
    values: Values = {}
    for name, value in table.model_dump(mode="json", exclude=left_out).items():
        own = getattr(table, name)
        if isinstance(own, BaseModel):
            values |= {f"{name}.{key}": inner for key, inner in _flattened(own, set()).items()}
        elif isinstance(own, timedelta):
            values[name] = _duration_text(own)
        else:
            values[name] = sorted(value, key=str) if isinstance(own, tuple) else value
    return values


def _duration_text(duration: timedelta) -> str:
    """A duration in the largest unit that divides it.

    >>> [_duration_text(timedelta(seconds=seconds)) for seconds in (172_800, 90, 0.25)]
    ['2d', '90s', '0.250000s']
    """
    seconds = duration.total_seconds()
    for unit, length in _UNITS_S.items():
        if seconds % length == 0:
            return f"{seconds // length:.0f}{unit}"
    return f"{seconds:f}s"


def _size(limit: int | str) -> Any:
    return TypeAdapter(Duration).validate_python(limit) if isinstance(limit, str) else limit


def _shown(value: Any) -> str:
    return value if isinstance(value, str) else orjson.dumps(value).decode()
