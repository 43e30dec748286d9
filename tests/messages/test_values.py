from hypothesis import given
from hypothesis import strategies as st

from icsl_stream.messages.features import category_key


def test_spellings_of_a_category_share_a_key_and_other_categories_do_not():
    alike = ["Évora", "ÉVORA", "E\u0301vora", "évora.", "Évora\0\0"]
    assert len(set(map(category_key, alike))) == 1
    apart = ["m", "M", ".", "", "so", "so...", "Evora", "Évora", "x" * 101, "X" * 101]
    assert len(set(map(category_key, apart))) == len(apart)


@given(st.text(max_size=8) | st.text("aAß.\0 \u0301İ", max_size=5))
def test_a_key_is_its_own_key(text):
    assert category_key(category_key(text)) == category_key(text)
