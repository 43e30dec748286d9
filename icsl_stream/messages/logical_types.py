"""Decodes logical types: the decimals, dates and times that a schema encodes as bytes or integers.

Avro, Kafka Connect and Debezium each have their own names for them, and all are read alike. A
decimal becomes a number. A date or a time becomes ISO 8601 text, or a missing value if it lies
outside the calendar or the day.
"""

from base64 import b64decode
from collections.abc import Callable
from datetime import datetime, timedelta
from decimal import Decimal
from functools import partial
from operator import index
from typing import Any

from icsl_stream.errors import BadRecordError
from icsl_stream.features.event_time import EPOCH, TICKS_PER_SECOND
from icsl_stream.features.python_values import decimal_as_json

MAX_DECIMAL_BYTES = 64  # the time to read a decimal grows with the square of its length
_DAY_S = 86_400
_LOCAL_EPOCH = EPOCH.replace(tzinfo=None)

# Takes a value and its schema's scale, which only a decimal has.
ReadLogical = Callable[[Any, Any], Any]


def _decimal(value: Any, scale: Any) -> Any:
    """The value is the unscaled number as a big-endian integer, which JSON carries as base64."""
    if isinstance(value, str):
        value = b64decode(value, validate=True)
    if not isinstance(value, bytes):
        return value  # with `decimal.format=NUMERIC`, Connect writes a number
    if len(value) > MAX_DECIMAL_BYTES:
        raise BadRecordError(f"a decimal is over the limit of {MAX_DECIMAL_BYTES} bytes")
    return decimal_as_json(Decimal(f"{int.from_bytes(value, signed=True)}e{-int(scale)}"))


def _variable_decimal(value: Any, _: Any) -> Any:
    return _decimal(value["value"], value["scale"])


def _date(days: Any, _: Any) -> str | None:
    moment = _after(EPOCH, "s", index(days) * _DAY_S)
    return None if moment is None else str(moment.date())


def _time(unit: str, ticks: Any, _: Any) -> str | None:
    moment = _after(EPOCH, unit, index(ticks))
    return str(moment.time()) if moment and moment.date() == EPOCH.date() else None


def _timestamp(epoch: datetime, unit: str, ticks: Any, _: Any) -> str | None:
    moment = _after(epoch, unit, index(ticks))
    return None if moment is None else str(moment)


def _after(epoch: datetime, unit: str, ticks: int) -> datetime | None:
    """The time so many ticks after the epoch.

    It is None outside the years 1 to 9999, where databases put their "never" and "always".
    """
    try:
        return epoch + timedelta(microseconds=ticks * 10**6 // TICKS_PER_SECOND[unit])
    except OverflowError:
        return None


VARIABLE_DECIMAL = "io.debezium.data.VariableScaleDecimal"
AVRO_TYPES: dict[str, ReadLogical] = {
    "decimal": _decimal,
    "date": _date,
    "time-millis": partial(_time, "ms"),
    "time-micros": partial(_time, "us"),
    "timestamp-millis": partial(_timestamp, EPOCH, "ms"),
    "timestamp-micros": partial(_timestamp, EPOCH, "us"),
    "timestamp-nanos": partial(_timestamp, EPOCH, "ns"),
    "local-timestamp-millis": partial(_timestamp, _LOCAL_EPOCH, "ms"),
    "local-timestamp-micros": partial(_timestamp, _LOCAL_EPOCH, "us"),
    "local-timestamp-nanos": partial(_timestamp, _LOCAL_EPOCH, "ns"),
}
CONNECT_TYPES: dict[str, ReadLogical] = {
    "org.apache.kafka.connect.data.Decimal": _decimal,
    "org.apache.kafka.connect.data.Date": _date,
    "org.apache.kafka.connect.data.Time": partial(_time, "ms"),
    "org.apache.kafka.connect.data.Timestamp": partial(_timestamp, EPOCH, "ms"),
    VARIABLE_DECIMAL: _variable_decimal,
    "io.debezium.time.Date": _date,
    "io.debezium.time.Time": partial(_time, "ms"),
    "io.debezium.time.MicroTime": partial(_time, "us"),
    "io.debezium.time.NanoTime": partial(_time, "ns"),
    "io.debezium.time.Timestamp": partial(_timestamp, EPOCH, "ms"),
    "io.debezium.time.MicroTimestamp": partial(_timestamp, EPOCH, "us"),
    "io.debezium.time.NanoTimestamp": partial(_timestamp, EPOCH, "ns"),
}
