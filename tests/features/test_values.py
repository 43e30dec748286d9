import pytest
from hypothesis import given
from hypothesis import strategies as st

from icsl_stream.features.reader import category_key
from icsl_stream.features.values import read_code, read_text


@pytest.mark.parametrize(
    ("text", "with_point", "with_comma"),
    [
        ("1,200", 1200, 1.2),
        ("1.200", 1.2, 1200),
        ("12.5", 12.5, 12.5),
        ("12,5", "12,5", 12.5),
        ("-$1,200.50", -1200.5, "-$1,200.50"),
        ("(1 200,50 €)", "(1 200,50 €)", -1200.5),
        ("$.50", 0.5, "$.50"),
        ("7 %", 0.07, 0.07),
        ("#DIV/0!", None, None),
        (" NaN", None, None),
        ("-Infinity", None, None),
        ("$", "$", "$"),
        ("2024-01-31", "2024-01-31", "2024-01-31"),
    ],
)
def test_text_under_each_decimal_mark(text, with_point, with_comma):
    assert (read_text(text), read_text(text, ",")) == (with_point, with_comma)


@pytest.mark.parametrize(
    ("spellings", "code"),
    [
        ([4011, 4011.0, "04011", " 4011.00", "+4011"], "#4011"),
        ([0, -0.0, "-0", False, "FALSE"], "#0"),
        ([2.5, "2.5"], "#2.5"),
        ([1e18, "1e+18"], "#1e+18"),
        ([4111111111111111, 4111111111111111.0], "#4111111111111111"),
        ([1800000000000000001, "1800000000000000001"], "#1800000000000000001"),
        (["", " ", float("nan"), float("inf")], None),
    ],
)
def test_a_code_that_is_a_number_has_one_spelling(spellings, code):
    assert {read_code(spelling) for spelling in spellings} == {code}


@pytest.mark.parametrize(
    "code", ["NA", "None", "nan", "?", "12E45", "1e3", "1.10", "$5", "9" * 5000], ids=range(9)
)
def test_any_other_code_keeps_its_text(code):
    assert read_code(code) == code


def test_spellings_of_a_category_share_a_key_and_other_categories_do_not():
    alike = ["Évora", "ÉVORA", "E\u0301vora", "évora.", "Évora\0\0"]
    assert len(set(map(category_key, alike))) == 1
    apart = ["m", "M", ".", "", "so", "so...", "Evora", "Évora", "x" * 101, "X" * 101]
    assert len(set(map(category_key, apart))) == len(apart)


@given(st.text(max_size=8) | st.text("aAß.\0 \u0301İ", max_size=5))
def test_a_key_is_its_own_key(text):
    assert category_key(category_key(text)) == category_key(text)
