import numpy as np
import pytest

from benchmarks.alerts.detection import FEATURE_CHANGES, changed_features
from benchmarks.alerts.monitor_driver import MonitorDriver
from benchmarks.alerts.quiet import steady_features
from benchmarks.alerts.streams import categories

HOUR_MS = 3_600_000


def normal(rows, width=3, seed=0):
    return np.random.default_rng(seed).normal(size=(rows, width))


def told(alerts):
    """The names and changes in each alert, follow-ups aside."""
    return [
        [(feature["name"], feature["change"]) for feature in alert.figures["features"]]
        for alert in alerts
        if alert.state == "firing"
    ]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("change", [name for name in FEATURE_CHANGES if "0.5" not in name])
def test_a_change_in_one_of_20_features_is_named_within_500_events(change, seed):
    x, names, at = changed_features(seed, change)
    (alert,) = MonitorDriver(names).events(x[: at + 500])
    assert told([alert]) == [[(names[0], FEATURE_CHANGES[change][-1])]]
    assert alert.kind == ("schema_change" if change == "Gone" else "feature_drift")
    assert alert.id >= at
    assert abs(alert.figures["since_id"] - at) <= 256


def test_an_alert_says_which_way_how_far_and_since_when():
    x = normal(3000) * 2 + 50
    x[2048:, 1] -= 6
    (alert,) = MonitorDriver("abc").events(x, every_ms=1000)
    (feature,) = alert.figures["features"]
    assert (feature["name"], feature["direction"]) == ("b", "down")
    assert [feature[name] for name in ("before", "now", "sd")] == pytest.approx([50, 44, -3], 0.1)
    assert (alert.figures["since_id"], alert.figures["since_ms"]) == (2048, 2_048_000)
    assert "event 2048 (1970-01-01 00:34:08 UTC), 'b' fell from a mean of" in alert.message


@pytest.mark.parametrize(("end", "outcome"), [(3000, "ended"), (12_000, "new_normal")])
def test_an_alert_has_one_follow_up(end, outcome):
    x = normal(12_000)
    x[2000:end, 0] += 2
    alert, follow_up = MonitorDriver("abc").events(x)
    assert (follow_up.state, follow_up.figures["outcome"]) == ("resolved", outcome)
    assert follow_up.figures["episode"] == alert.figures["episode"]
    assert follow_up.id > 3000


def test_a_new_normal_is_watched_as_the_old_one_was():
    x = normal(10_000)
    x[2000:, 0] = x[2000:, 0] * 1000 + 50_000
    x[8000:, 0] += 1000
    *_, alert = MonitorDriver("abc").events(x)
    assert 8000 < alert.id < 8500
    assert alert.figures["features"][0]["sd"] == pytest.approx(1, abs=0.3)


def test_features_that_break_together_share_an_alert_and_a_later_one_gets_its_own():
    x = normal(5000, 4) + 10
    x[2000:, 0], x[2000:, 1], x[3500:, 3] = 10, x[2000:, 1] * 100, x[3500:, 3] + 1
    first, second = told(MonitorDriver("abcd").events(x))
    assert (sorted(first), second) == ([("a", "stuck"), ("b", "unit")], [("d", "shift")])


@pytest.mark.parametrize("usual", [0.0, 1e-9, 1.8e12])
def test_neither_size_nor_sentinels_hide_a_shift(usual):
    x = usual + normal(4000) * (1e-12 if usual == 1e-9 else 1)
    x[::100, 0] = -9999 if usual == 1e-9 else -9e15
    x[3000:, 0] += x[:, 1].std() * 1.5
    assert [name for ((name, _),) in told(MonitorDriver("abc").events(x))] == ["a"]


def test_another_mix_of_categories_is_not_called_new():
    random = np.random.default_rng(0)
    shares = [0.25] * 4, [0.05, 0.05, 0.2, 0.7]
    x = categories(np.concatenate([random.choice(4, 2000, p=each) for each in shares]))
    assert told(MonitorDriver(["text"]).events(x[:, None])) == [[("text", "mix")]]


@pytest.mark.parametrize(("width", "rows"), [(10, 100_000), (500, 10_000)])
def test_steady_features_of_all_shapes_raise_no_alert(width, rows):
    assert steady_features(0, rows, width) == []


def test_counters_and_timestamps_raise_no_alert_until_one_sticks():
    rows = np.arange(40_000.0)
    traffic = 1.1 + np.sin(rows / 1200)
    times = 1.8e12 + np.random.default_rng(0).exponential(500 / traffic).cumsum()
    x, monitors = np.column_stack([rows, times, -rows]), MonitorDriver(["counter", "time", "left"])
    assert monitors.events(x) == []
    x = x[-1] + np.column_stack([rows, 0 * rows, -rows])[:500]
    assert told(monitors.events(x)) == [[("time", "stuck")]]


def test_the_hour_of_a_busy_stream_stops_paging():
    hours = np.arange(rows := 150_000) // 5000 % 24
    x = np.column_stack([hours, normal(rows)])
    alerts = MonitorDriver(["hour", *"abc"]).events(x, every_ms=HOUR_MS // 5000)
    assert 0 < len(told(alerts)) <= 4
    assert alerts[-1].id < rows / 3


@pytest.mark.parametrize("period", [600, 6000])
@pytest.mark.parametrize(("factor", "offset"), [(100, 0), (0.01, 0), (1, 20)])
def test_a_seasonal_feature_is_quiet_until_it_leaves_its_range(period, factor, offset):
    rows = np.arange(26_000)
    x = 20 + normal(len(rows)) + 4 * np.sin(2 * np.pi * rows / period)[:, None]
    x[25_000:, 1] = x[25_000:, 1] * factor + offset
    *earlier, alert = [alert for alert in MonitorDriver("abc").events(x) if alert.state == "firing"]
    assert len(earlier) <= 2
    assert told([alert])[0][0] == ("b", "shift" if offset else "unit")
    assert 25_000 < alert.id < 25_500


def test_an_open_alert_does_not_hide_that_its_feature_goes_missing():
    x = normal(4000)
    x[2000:, 0] += 1
    x[3000::2, 0] = np.nan
    assert told(MonitorDriver("abc").events(x)) == [[("a", "shift")], [("a", "missing")]]
