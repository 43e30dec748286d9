"""Reads a single value as a number, a category or a missing value."""

import re
from unicodedata import normalize

from icsl_stream.settings.values import DecimalMark

# Larger values are sentinels or overflows, and their squares would not fit a model's floats.
LARGEST_NUMBER = 1e30

_MISSING = ("", "n/a", "#n/a", "na", "null", "none", "?", "-")
_NOT_FINITE = tuple(sign + word for sign in ("", "+", "-") for word in ("nan", "inf", "infinity"))
_SPREADSHEET_ERRORS = ("#div/0!", "#value!", "#ref!", "#num!", "#null!", "#name?")
_BOOLEANS = {"true": 1.0, "false": 0.0}
_SPECIAL_WORDS: dict[str, float | None] = (
    dict.fromkeys(_MISSING + _NOT_FINITE + _SPREADSHEET_ERRORS) | _BOOLEANS
)

_CURRENCY = "[$€£¥₹]"
_WHOLE_CODE = re.compile(r"([-+]?\d{1,100})(?:\.0*)?")  # `int` is slow on very many digits
_FRACTION_CODE = re.compile(r"-?[0-9.]+(?:e[-+][0-9]+)?")
_EXACT_FLOATS = 1e16  # from here on, a float is written with an exponent


def _number_pattern(decimal: str, grouping: str) -> re.Pattern[str]:
    thousands = rf"[1-9]\d{{0,2}}(?:[{grouping} '\u2019]\d{{3}})+"
    return re.compile(
        rf"(?P<sign>[-+\u2212(]?){_CURRENCY}?\s?(?P<inner>-?)"
        rf"(?P<whole>{thousands}|\d+|(?=[{decimal}]\d))(?:[{decimal}](?P<fraction>\d+))?"
        rf"(?:(?P<exponent>[eE][-+]?\d+)|\s?(?P<percent>%))?(?:\s?{_CURRENCY})?(?P<close>[-)]?)"
    )


_NUMBERS = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}


def read_text(text: str, decimal: DecimalMark = ".") -> float | str | None:
    """A number if the text spells one, None if it spells a missing value, else a category.

    >>> [read_text(text) for text in ("12.5", "$1,200.50", "N/A", "TRUE", " 4011AB ", "1_2", "inf")]
    [12.5, 1200.5, None, 1.0, '4011AB', '1_2', None]
    >>> [read_text(text, ",") for text in ("1.234,5", "12,5 %", "-3 €", "1.234", "12.5", "a,b")]
    [1234.5, 0.125, -3.0, 1234.0, 12.5, 'a,b']
    """
    if text[:1].isalpha() or text[-1:].isalpha():  # most categories: they cannot be numbers
        number = None
    elif decimal == "," and "." in text:
        if (number := formatted_number(text, decimal)) is None:
            number = _plain_number(text)
    elif (number := _plain_number(text)) is None:
        number = formatted_number(text, decimal)
    if number is None:
        text = text.strip()
        return _SPECIAL_WORDS.get(text.lower(), text)
    return number if abs(number) < LARGEST_NUMBER else None


def _plain_number(text: str) -> float | None:
    try:
        return None if "_" in text else float(text)
    except ValueError:
        return None


def formatted_number(text: str, decimal: DecimalMark) -> float | None:
    """Reads a number as people and spreadsheets write it, or returns None.

    It may have thousands separators, a currency sign, a percent sign, or brackets for a minus.
    """
    match = _NUMBERS[decimal].fullmatch(normalize("NFKC", text).strip())
    if not match or (match["sign"] == "(") != (match["close"] == ")"):
        return None
    is_negative = match["inner"] or match["close"] or match["sign"] not in ("", "+")
    whole = "".join(filter(str.isdecimal, match["whole"]))
    exponent = "e-2" if match["percent"] else match["exponent"] or ""
    number = float(f"0{whole}.{match['fraction'] or 0}{exponent}")
    return -number if is_negative else number


def read_code(value: str | float, decimal: DecimalMark = ".") -> str | None:
    """Reads the value of a feature that `events.categories` declares to be a category.

    A numeric code gets a leading `#`, and is spelt the same whichever type it came in. Other text
    stays as it is, even where it could be read as a number or a missing value. Only blank text is
    missing.

    >>> [read_code(code) for code in (4011, 4011.0, "04011", "NA", "12E45", 1.1, "1.1", "1.10")]
    ['#4011', '#4011', '#4011', 'NA', '12E45', '#1.1', '#1.1', '1.10']
    """
    if isinstance(value, int):
        return f"#{value:d}"
    if not isinstance(value, str):
        if not abs(value) < LARGEST_NUMBER:
            return None
        return f"#{int(value)}" if abs(value) < _EXACT_FLOATS and value % 1 == 0 else f"#{value}"
    text = value.strip()
    digits = text.replace(decimal, ".")
    if whole := _WHOLE_CODE.fullmatch(digits):
        return read_code(int(whole[1]))
    if _FRACTION_CODE.fullmatch(digits) and repr(_plain_number(digits)) == digits:
        return read_code(float(digits))  # as a float is written to a CSV file
    if (boolean := _BOOLEANS.get(text.lower())) is not None:
        return read_code(boolean)
    return text or None
