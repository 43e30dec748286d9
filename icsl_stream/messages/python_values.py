"""Python's many types of value, as a producer's JSON would have carried them."""

from datetime import timedelta
from decimal import Decimal
from typing import Any

import numpy as np
import orjson

from icsl_stream.errors import BadRecordError

_OPTIONS = orjson.OPT_PASSTHROUGH_DATETIME | orjson.OPT_NON_STR_KEYS


def as_json_values(values: Any) -> Any:
    """
    >>> as_json_values({1: np.float32(0.5), "gap": float("nan"), "list": (Decimal(2), np.True_)})
    {'1': 0.5, 'gap': None, 'list': [2, True]}
    """
    try:
        return orjson.loads(orjson.dumps(values, _plain, _OPTIONS))
    except orjson.JSONEncodeError as error:
        raise BadRecordError(f"a value cannot be used: {error}") from None


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if type(value).__name__ in ("NAType", "NaTType"):  # pandas' gaps
        return None
    if isinstance(value, Decimal):  # a whole one can be an id, whose digits must all stay
        is_whole = value.is_finite() and abs(value) < 2**63 and value == int(value)
        return int(value) if is_whole else float(value)
    if isinstance(value, timedelta):
        return value.total_seconds()
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)
