"""The types of value that several settings share, such as durations and ports."""

import re
from datetime import timedelta
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

DecimalMark = Literal[".", ","]
# Labels that say that the class is not known. There are fewer than words for a missing feature,
# because "none" and "-" are common names of classes.
UNKNOWN_LABELS = ("", "n/a", "#n/a", "nan", "null", "?")

_UNIT_SECONDS = {"": 1, "ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400}


def _parse_duration(value: object) -> timedelta:
    if isinstance(value, timedelta):
        return value
    if match := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?(ms|[smhd]|)", str(value).strip()):
        return timedelta(seconds=float(match[1]) * _UNIT_SECONDS[match[2]])
    raise ValueError("expected a duration such as 30s, 15m, 12h or 120d")


def listed(value: object) -> object:
    """Splits text at commas, which is how a flag or an environment variable gives a list."""
    return [each.strip() for each in value.split(",")] if isinstance(value, str) else value


Duration = Annotated[timedelta, BeforeValidator(_parse_duration), Field(gt=timedelta(0))]
Port = Annotated[int, Field(ge=0, le=65_535)]
