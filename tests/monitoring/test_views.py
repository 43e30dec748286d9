"""What metrics, `icsl status` and the page make of scores and alerts."""

import json
import re
import time
from functools import partial
from html import unescape
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from icsl_stream.cli.status import print_status
from icsl_stream.engine.state.event_state import EventState
from icsl_stream.kafka.status.feeds import AlertFeed
from icsl_stream.kafka.status.lag import Lag
from icsl_stream.messages.binary import pack
from icsl_stream.scores.counts import Counts
from icsl_stream.scores.history import Point, ScoreHistory
from icsl_stream.scores.rolling import Rolling
from icsl_stream.settings import Settings
from icsl_stream.worker.metrics import MAX_CLASSES, StreamMetrics
from icsl_stream.worker.processing.processor import PartitionStats
from icsl_stream.worker.web.page.chart import LINES, lay_out, points_of
from icsl_stream.worker.web.page.data import PageData
from icsl_stream.worker.web.page.routes import render
from icsl_stream.worker.web.page.view import ORDERS, PAGE_ROWS, PARAMETERS, RANGES_S

NOW_MS, HOUR_MS = int(1000 * time.time()), 3_600_000


def score(events=1, classes=2):
    rolling = Rolling(first_event_ms=NOW_MS - 9 * HOUR_MS, last_event_ms=NOW_MS)
    rolling.name_classes(list(map(str, range(classes))))
    learned = partial(EventState, is_scored=True, predicted=0, last_label=0)
    rolling.add_labels([learned(row=number, label=number) for number in range(classes)])
    return Counts(events=events, pending=events).summary() | rolling.summary()


def score_of_the_first_release():
    """A score without the counts that were added after 2e3b3a4."""
    later = "warming_up", "replaced", "dropped_features", "replaced_labels"
    return {name: value for name, value in score().items() if name not in later}


def feed(*alerts):
    """Each is a stream, a kind, an episode, a state and an age in hours."""
    found = AlertFeed("alerts")
    for stream, kind, episode, state, hours in alerts:
        body = {"stream": stream, "kind": kind, "state": state, "message": f"{hours} h"}
        value = json.dumps(body | {"figures": {"episode": episode} if episode else {}})
        stamp = 0, int(NOW_MS - hours * HOUR_MS)
        found.add(SimpleNamespace(value=lambda v=value: v, timestamp=lambda s=stamp: s))
    return found


def page(scores, query, alerts=()):
    history = pack(ScoreHistory(points=[Point(100, NOW_MS, 100, 3, 50, 900)]))
    histories = dict.fromkeys(scores, history)
    found = PageData(NOW_MS, [], Lag(0, {}, True), scores, histories, alerts, alerts, [], 0)
    return render(found, query, prefix="icsl", worker="w", problem="")


def listed(text):
    table = text.partition('<section id="streams">')[2].partition("</section>")[0]
    return list(map(unescape, re.findall("<bdi>(.*?)</bdi>", table)))


def test_an_alert_fires_until_its_follow_up_a_reset_or_half_an_hour_without_a_repeat(monkeypatch):
    monkeypatch.setattr("icsl_stream.kafka.status.feeds.time", lambda: NOW_MS / 1000)
    alerts = feed(
        ("a", "class_shift", "before-the-reset", "firing", 10),
        ("a", "error_rise", "1", "firing", 8),
        ("b", "error_rise", "1", "firing", 7),
        ("a", "error_rise", "1", "resolved", 6),
        ("just-reset", "error_rise", "1", "firing", 5),
        (None, "input_lost", None, "firing", 1),
        ("no-events", "waiting_cap", None, "firing", 0.4),
        ("a", "labels_late", None, "firing", 0.3),
        ("a", "labels_late", None, "firing", 0.1),
        ("a", None, None, "not an alert", 0),
    )
    scores = {"a": score(), "b": score(), "just-reset": score(0), "no-events": score(0)}
    assert [alert.message for alert in alerts.firing(scores)] == ["0.1 h", "0.4 h", "7 h"]


def test_series_are_bounded_and_go_to_named_streams_and_the_largest():
    metrics = StreamMetrics(Settings(metrics_streams=2, streams={"named": {}}))
    metrics.reset({f"s{n}": Counts(events=n) for n in range(5000)})
    for name in [*(f"s{n}" for n in range(6000)), "named"]:
        metrics.add_score({"stream": name} | score(classes=100 if name == "named" else 1))
    found = {family.name: family.samples for family in metrics.collect()}
    assert {s.labels["stream"] for s in found["icsl_stream_events"]} == {"s4998", "s4999", "named"}
    assert len(found["icsl_class_recall"]) == 2 + MAX_CLASSES
    assert found["icsl_streams"][0].value == found["icsl_pending"][0].value == 6001


def test_the_lag_is_that_of_the_oldest_envelope_that_is_not_done():
    stats = PartitionStats()
    for offset in range(3):
        stats.add_envelope(offset, 1000 + offset)
    assert [stats.oldest_ms(done) for done in (0, 2, 3)] == [1000, 1002, None]


def test_a_page_of_10_000_streams_is_small_and_starts_with_those_that_fire():
    one = score()
    scores = {f"s{n}": one | {"events": n + 1} for n in range(10_000)}
    alerts = feed(("s5", "error_rise", "1", "firing", 0)).latest()
    first = page(scores, {}, alerts)
    assert len(first) < 40_000
    assert listed(first)[:3] == ["s5", "s9999", "s9998"]
    assert len(listed(first)) == PAGE_ROWS
    assert listed(page(scores, {"page": "9" * 5000}))[-1] == "s0"
    assert listed(page(scores, {"find": "S999", "sort": "name"}))[:2] == ["s999", "s9990"]


@settings(max_examples=40)
@given(
    st.dictionaries(
        st.sampled_from(PARAMETERS),
        st.text() | st.sampled_from([*ORDERS, *RANGES_S, "old", "0", "-1", '"><script>']),
    )
)
def test_any_query_gives_a_page_also_with_a_score_of_the_first_release(query):
    text = page({"new": score(classes=30), "old": score_of_the_first_release()}, query)
    assert set(listed(text)) <= {"new", "old"}
    assert text.count("<script") == 1


def test_the_page_counts_the_labels_that_are_not_scored():
    assert "warming up <b>1,234</b>" in page({"s": score() | {"warming_up": 1234}}, {})


def test_a_history_that_is_not_ours_draws_nothing():
    unsound = [Point(1, NOW_MS, 0, 0, 0, 0), Point(1, 10**18, 1, 0, 0, 0), Point(1, 1, 1, 9, 0, 0)]
    for history in b"\xff", pack([99]), pack(ScoreHistory(points=unsound)):
        assert points_of(history) == []


def test_a_removed_stream_leaves_the_metrics_and_its_place_there():
    metrics = StreamMetrics(Settings(metrics_streams=1))
    metrics.add_score({"stream": "gone"} | score())
    metrics.remove("gone")
    metrics.add_score({"stream": "next"} | score())
    found = {family.name: family.samples for family in metrics.collect()}
    assert [sample.labels["stream"] for sample in found["icsl_stream_events"]] == ["next"]
    assert found["icsl_streams"][0].value == 1


def test_without_a_reading_the_page_says_why():
    text = render(None, {}, prefix="icsl", worker="w", problem="no <broker>")
    assert "no &lt;broker&gt;." in text


def test_the_chart_of_a_rare_class_is_scaled_to_what_follows_its_warm_up():
    wrong = [1000, 400, 2, 3, 1, 2, 3, 2, 1, 2, 2, 3]
    points = [Point(n, n * HOUR_MS, 1000, w, 4, 0) for n, w in enumerate(wrong)]
    chart = lay_out(points, [], 0, "model")
    assert [text for _, text in chart.levels] == ["99.6%", "99.7%", "99.8%", "99.9%", "100%"]
    assert chart.lines["model"][-1] == pytest.approx((1, 0.25))
    assert [text for _, text in chart.times] == ["01 Jan 03:00", "01 Jan 06:00", "01 Jan 09:00"]
    assert lay_out(points[:1], [], 0, *LINES).lines["model"] == [(0, 0)]


def test_status_keeps_users_text_from_steering_the_terminal(capsys):
    alert = {"stream": "s", "kind": "new_class", "time_ms": NOW_MS, "message": "\x1b[2J\n"}
    streams = {"old": score_of_the_first_release(), "s": score() | {"warming_up": 7}}
    print_status({"workers": 0, "lag": 0, "members": [], "alerts": [alert], "streams": streams})
    text = capsys.readouterr().out
    assert "new_class in s: \\x1b[2J\\n" in text
    assert text.splitlines()[-1].split() == [
        "s",
        "1",
        "0",
        "1",
        "-",
        "50.00%",
        "50.00%",
        "50.00%",
        "-",
        "7",
    ]
