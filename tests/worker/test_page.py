"""What the status page makes of scores and alerts."""

import re
from html import unescape

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from icsl_stream.kafka.status.lag import Lag
from icsl_stream.messages.binary import pack
from icsl_stream.scores.history import Point, ScoreHistory
from icsl_stream.worker.web.page.chart import LINES, lay_out, points_of
from icsl_stream.worker.web.page.data import PageData
from icsl_stream.worker.web.page.routes import render
from icsl_stream.worker.web.page.view import ORDERS, PAGE_ROWS, PARAMETERS, RANGES_S
from tests.support.published import HOUR_MS, NOW_MS, feed, score, score_of_the_first_release


def page(scores, query, alerts=()):
    history = pack(ScoreHistory(points=[Point(100, NOW_MS, 100, 3, 50, 900)]))
    histories = dict.fromkeys(scores, history)
    found = PageData(NOW_MS, [], Lag(0, {}, True), scores, histories, alerts, alerts, [], 0)
    return render(found, query, prefix="icsl", worker="w", problem="")


def listed(text):
    table = text.partition('<section id="streams">')[2].partition("</section>")[0]
    return list(map(unescape, re.findall("<bdi>(.*?)</bdi>", table)))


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
