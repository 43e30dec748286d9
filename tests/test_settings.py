from datetime import timedelta

import pytest

from icsl_stream.errors import IcslError
from icsl_stream.settings import load_settings


def test_flags_beat_variables_which_beat_the_file(tmp_path, monkeypatch):
    file = tmp_path / "icsl.toml"
    file.write_text(
        'prefix = "file"\nweb_port = 1\nmax_ids = 1\n[streams.cards]\nlabel_wait = "2h"'
    )
    for name, value in {"CONFIG": file, "WEB_PORT": 2, "MAX_IDS": 2, "MODEL": ""}.items():
        monkeypatch.setenv(f"ICSL_{name}", str(value))
    settings = load_settings(max_ids=3, web_port=None)
    assert (settings.prefix, settings.web_port, settings.max_ids) == ("file", 2, 3)
    cards, other = settings.of_stream("cards"), settings.of_stream("other")
    assert (cards.label_wait, cards.max_ids) == (timedelta(hours=2), 3)
    assert other.label_wait == timedelta(days=120)


def test_servers_bind_to_loopback_by_default():
    assert load_settings().web_host == load_settings().model_host == "127.0.0.1"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('label_wait = "soon"', "label_wait: expected a duration"),
        ('label_wait = "0s"', "label_wait"),
        ('brokers = "kafka"', "brokers: expected HOST:PORT"),
        ('prefix = "a/b"', "prefix"),
        ('pasword = "hunter2"', "pasword: no such setting$"),
        ('[streams.cards]\nbrokers = "a:1"', "streams.cards.brokers: no such setting"),
        ("streams = 3", "streams"),
        ('memory = "paper"\nshort_term_rows = 5', "fixes short_term_rows"),
        ("not toml", "cannot read the settings file"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, text, message):
    (tmp_path / "icsl.toml").write_text(text)
    with pytest.raises(IcslError, match=message):
        load_settings(tmp_path / "icsl.toml")


def test_repeats_are_refused_by_default_and_their_setting_needs_no_topic(monkeypatch):
    assert load_settings().events.repeats == "refuse"
    monkeypatch.setenv("ICSL_EVENTS_REPEATS", "replace")
    assert load_settings().events.repeats == "replace"
