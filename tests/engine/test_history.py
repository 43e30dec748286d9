"""History features, the long memory and the trees, through the engine."""

import json
from datetime import UTC, datetime, timedelta
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, log_loss

from harness.driver import Driver, accuracy, assert_same_answers, command, event, label, prequential
from harness.payments import DAY_S, START_S, moving_fraud
from icsl_stream import StreamClassifier
from icsl_stream.engine import memory_commands
from icsl_stream.engine.pipeline import StreamPipeline
from icsl_stream.engine.state import key_table
from icsl_stream.engine.state.transaction import MemoryStore, Section, StateTransaction
from icsl_stream.evaluation.backtest import backtest
from icsl_stream.evaluation.import_file import as_exported, delayed
from icsl_stream.evaluation.samples import Sample, with_delay
from icsl_stream.messages.commands import PastRow
from icsl_stream.messages.inputs import Event
from icsl_stream.models.majority import MajorityModel
from icsl_stream.settings import Settings

DAY = timedelta(days=1)
SILENT = {"default_label": "genuine", "default_after": "15d"}


@cache
def payments(days=60, per_day=200):
    """Each is labelled, and only after the delay that a test gives."""
    made = moving_fraud(days, per_day, terminals=60, compromised=3)
    return [sample._replace(label_time_s=None) for sample in made]


def records_of(samples, delay=DAY):
    return [
        event(int(r.id), r.features, at=r.time_ms)
        if isinstance(r, Event)
        else label(int(r.id), r.label, at=r.time_ms)
        for r in with_delay(samples, "default", delay)
    ]


def chances(predictions):
    return np.array([each.probabilities.get("fraud", 0) for each in predictions])


def backtested(samples, delay=DAY, **own):
    found = []
    backtest(samples, Settings(**own), "s", delay, on_predictions=lambda p, *_: found.extend(p))
    return chances(found)


def pr_auc(samples, probabilities, last=4000):
    truth = [each.label == "fraud" for each in samples[-last:]]
    return average_precision_score(truth, probabilities[-last:])


def keys_in(driver, section):
    return [key for key in driver.store.entries if key[:1] == section]


def new_pipeline(model=None, **own):
    transaction = StateTransaction(MemoryStore())
    return StreamPipeline(transaction, "s", Settings(**own), model or MajorityModel())


def history_of(pipeline, state):
    pipeline.take_predictions()
    slots = map(pipeline.history.plan.slot_of, pipeline.classes.values)
    names = pipeline.history.layout.names(dict(zip(slots, pipeline.classes.names, strict=True)))
    return dict(zip(names, pipeline.history.read([state.history])[0].tolist(), strict=False))


def warm_pipeline(**own):
    pipeline = new_pipeline(long_memory_mb=0, **own)
    for row, (features, truth, _, time_s, _) in enumerate(payments()[:600]):
        pipeline.learn(row, pipeline.predict(row, features, int(1000 * time_s)), truth)
    return pipeline


def test_history_finds_fraud_that_moves_between_terminals():
    samples = payments()
    found = backtested(samples)
    assert pr_auc(samples, found) > 0.7
    rate = np.mean([each.label == "fraud" for each in samples[-4000:]])
    assert found[-4000:].mean() == pytest.approx(rate, rel=0.25)


def new_shops(count):
    """Fraud is a card's first use at a shop, which neither column tells alone."""
    random = np.random.default_rng(0)
    seen = set()
    for card in random.integers(100, size=count).tolist():
        usual = (7919 * card + 104_729 * random.integers(3)) % 500
        shop = int(random.integers(500) if random.random() < 0.1 else usual)
        truth = "genuine" if (card, shop) in seen else "fraud"
        seen.add((card, shop))
        yield Sample({"card": card, "shop": shop, "x": random.normal()}, truth)


def test_a_pair_of_columns_is_found_to_be_a_key():
    samples = list(new_shops(9000))
    truth = [each.label == "fraud" for each in samples[-4000:]]
    on, off = (backtested(samples, 300, history=each)[-4000:] for each in ("auto", "off"))
    assert log_loss(truth, on) < 0.5 * log_loss(truth, off)


def test_the_features_say_what_their_names_say():
    pipeline = warm_pipeline()
    noon_ms = round(1000 * datetime(2030, 1, 1, 12, tzinfo=UTC).timestamp())  # a Tuesday
    new = {"card": "new", "terminal": "new", "amount": 50}
    states = [pipeline.predict(n, new, noon_ms + 60_000 * n) for n in range(4)]
    for number, truth in enumerate(["fraud", "genuine"]):
        pipeline.learn(number, states[number], truth)
    first = history_of(pipeline, states[0])
    last = history_of(pipeline, pipeline.predict(9, new | {"amount": 500}, noon_ms + 780_000))

    assert (first["event time (hour)"], first["event time (weekday)"]) == (12, 1)
    assert np.isnan(first["card: time since its last event"])
    assert history_of(pipeline, states[3])["card: labels so far"] == 0  # no peeking
    assert last["card: labels so far"] == 2
    assert last["card: whether the last label was fraud"] == 0
    assert last["card: in about 4 labels, the rate of fraud"] == pytest.approx(0.75 / 1.75, 1e-3)
    assert last["card: time since its last event"] == pytest.approx(np.log1p(600), 1e-3)
    assert last["card: usual time between events"] == pytest.approx(np.log1p(60), 1e-3)
    assert last["card: amount against usual"] == pytest.approx(np.log(10), 0.01)


def test_without_times_pace_counts_events_and_there_is_no_calendar():
    pipeline = warm_pipeline()
    states = [pipeline.predict(n, {"card": n % 3}, 10**12, has_time=False) for n in range(4)]
    found = history_of(pipeline, states[3])
    assert found["card: time since its last event"] == pytest.approx(np.log1p(3), 1e-3)
    assert np.isnan(found["event time (hour)"])


@settings(max_examples=15)
@given(st.lists(st.tuples(st.booleans(), st.booleans()), min_size=1, max_size=40))
def test_corrected_labels_give_the_history_that_true_ones_would_have(labels):
    found = []
    for is_mended in False, True:
        pipeline = warm_pipeline()
        pipeline.learn("f", pipeline.predict("f", {"card": "other"}), "fraud")
        states = []
        for number, pair in enumerate(labels):
            states.append(pipeline.predict(number, {"card": "mine"}))
            pipeline.learn(number, states[-1], "fraud" if pair[is_mended] else "genuine")
        for number, (truth, _) in enumerate(labels):
            pipeline.correct(number, states[number], "fraud" if truth else "genuine")
        found.append(history_of(pipeline, pipeline.predict("next", {"card": "mine"})))
    assert found[1] == pytest.approx(found[0], abs=0.01, nan_ok=True)


@pytest.mark.parametrize("own", [{}, SILENT | {"default_after": "5d"}, {"long_memory_mb": 1}])
@settings(max_examples=2)
@given(st.randoms(use_true_random=True))
def test_batching_and_restarts_change_nothing(own, random):
    samples = payments(days=50, per_day=200 if "long_memory_mb" in own else 90)
    if "default_label" in own:
        samples = list(moving_fraud(50, 90, terminals=60, compromised=3))
    records = records_of(samples, DAY * ("default_label" not in own))
    for at in random.sample(range(2000, len(records)), 6):
        earlier, now = random.randrange(600, 900), records[at]["at"]
        mishap = label(earlier, random.choice(["fraud", "typo"]), at=now)
        records.insert(at, mishap if at % 2 else command("forget", at=now, ids=[str(earlier)]))
    whole, cut = Driver(**own), Driver(**own)
    whole.run(*records)
    while records:
        size = random.choice([1, 30, 700])
        cut.run(*records[:size])
        records = records[size:]
        if random.random() < 0.3:
            cut.restart(**own)
    assert_same_answers(cut.predictions, whole.predictions)
    assert "trees" in whole.ask("show")["members"]
    assert cut.ask("show") == whole.ask("show")


def test_a_duplicate_does_not_count():
    records = records_of(payments()[:3000])
    doubled = [each for record in records for each in (record, record)]
    assert_same_answers(Driver().run(*doubled), Driver().run(*records))


def test_early_labels_are_used_at_once_at_the_true_rate():
    samples = list(moving_fraud(150, 150, terminals=60, compromised=3))
    held = [s._replace(label_time_s=max(s.label_time_s, s.time_s + 14.9 * DAY_S)) for s in samples]
    early, late = (backtested(each, timedelta(0), **SILENT) for each in (samples, held))
    assert pr_auc(samples, early) > 1.3 * pr_auc(samples, late)
    rate = np.mean([each.label == "fraud" for each in samples[-4000:]])
    assert early[-4000:].mean() == pytest.approx(rate, rel=0.25)


def test_a_rare_class_that_comes_only_by_corrections_keeps_its_rate():
    samples = payments(days=90)
    records = records_of([each._replace(label="genuine") for each in samples], timedelta(0))
    records += [
        label(row, "fraud", at=int(1000 * (each.time_s + 3 * DAY_S)))
        for row, each in enumerate(samples)
        if each.label == "fraud"
    ]
    found = chances(Driver().run(*sorted(records, key=lambda record: record["at"])))
    rate = np.mean([each.label == "fraud" for each in samples[-6000:]])
    assert found[-6000:].mean() == pytest.approx(rate, rel=0.3)


def test_the_read_outs_rest_where_they_add_nothing_and_return_after_a_drift():
    samples = list(new_shops(24_000))
    labels = [each.label for each in samples[:20_000]]
    labels += ["fraud" if each.features["x"] > 0 else "genuine" for each in samples[20_000:]]
    records = prequential([each.features for each in samples], labels)
    driver = Driver()
    driver.run(*records[:40_000])
    assert "readouts" not in driver.ask("show")["members"]
    after = driver.run(*records[40_000:])[700:]
    assert accuracy(after[500:], labels[21_200:]) > 0.9


def test_a_small_stream_stores_nothing_of_this():
    driver = Driver()
    driver.run(*records_of(payments()[:250]))
    sections = Section.HISTORY, Section.KEYS, Section.LONG_LOG, Section.ENSEMBLE
    assert [key for section in sections for key in keys_in(driver, section)] == []


def test_the_long_memory_keeps_its_budget_and_the_rare_rows():
    samples = payments(days=120)
    driver = Driver(long_memory_mb=1)
    found = chances(driver.run(*records_of(samples)))
    stored = [*keys_in(driver, Section.LONG_PAGES), *keys_in(driver, Section.LONG_LOG)]
    assert sum(len(driver.store.entries[key]) for key in stored) < 1.1 * 2**20
    rate = np.mean([each.label == "fraud" for each in samples[-6000:]])
    assert found[-6000:].mean() == pytest.approx(rate, rel=0.25)
    old_frauds = [str(row) for row in range(14_000, 15_000) if samples[row].label == "fraud"]
    driver.restart(long_memory_mb=1, label_wait="1d", short_term_rows=100, long_term_rows=0)
    driver.run(event("later", {"amount": 1}, at=1000 * (START_S + 200 * DAY_S)))
    driver.settle()
    assert all(driver.ask("forget", ids=old_frauds)["found"])


@pytest.mark.parametrize("swept_at_once", [50_000, 20])
def test_idle_keys_expire(monkeypatch, swept_at_once):
    monkeypatch.setattr(key_table, "SWEPT_AT_ONCE", swept_at_once)
    driver = Driver(label_wait="1h", keys=["card"])
    for first in range(0, 6000, 50):
        numbers = range(first, first + 50)
        driver.run(*(event(n, {"card": f"c{n // 2}"}, at=10**12 + 10_000 * n) for n in numbers))
    assert 180 <= len(keys_in(driver, Section.KEYS)) < 260
    driver.ask("reset")
    assert keys_in(driver, Section.KEYS) == []


def test_one_wrong_time_expires_no_key():
    pipeline = warm_pipeline()
    now_ms = int(1000 * payments()[600].time_s)
    pipeline.predict(1, {"card": "mine"}, now_ms)
    pipeline.predict(2, {"card": "wrong"}, 2 * now_ms)
    state = pipeline.predict(3, {"card": "mine"}, now_ms + 1000)
    assert history_of(pipeline, state)["card: time since its last event"] > 0


def test_settings_name_the_keys_or_turn_them_off():
    records = records_of(payments()[:4000])
    driver = Driver(keys="terminal + card")
    driver.run(*records[:3000])
    assert driver.ask("show")["keys"] == ["card+terminal"]
    for own, keys in [
        ({}, ["card", "card+terminal", "terminal"]),
        ({"history": "off"}, []),
        ({"memory": "paper", "refresh": 100}, []),
        ({"keys": ["card"]}, ["card"]),
    ]:
        driver.restart(**own)
        driver.run(*(records := records[3000 if not own else 1000 :])[:1000])
        shown = driver.ask("show")
        assert sorted(shown["keys"]) == keys
        assert bool(shown["long_memory_rows"]) == ("memory" not in own)


def test_forgetting_an_event_reaches_the_history_the_long_memory_and_the_trees():
    secret = 987_654.25
    records = records_of(payments()[:4000])
    at = records[4000]["at"]
    own = [event("p", {"card": "mine", "amount": secret}, at=at), label("p", "fraud", at=at)]
    driver = Driver()
    driver.run(*records[:4000], *own, *records[4000:])

    def holds(section):
        stored = b"".join(driver.store.entries[key] for key in keys_in(driver, section))
        return np.float64(secret).tobytes() in stored or b"987654.25" in stored

    assert holds(Section.LONG_PAGES)
    assert holds(Section.ENSEMBLE)  # LightGBM notes each input's range
    before = len(keys_in(driver, Section.KEYS))
    assert driver.ask("forget", ids=["p"]) == {"found": [True]}
    assert not any(map(holds, Section))
    assert len(keys_in(driver, Section.KEYS)) == before - 1
    assert "trees" in driver.ask("show")["members"]


def forget_where(driver, **where):
    events, page = 0, 0
    while page is not None:
        answer = driver.ask("forget_key", where=where, start=page)
        events, page = events + answer["events"], answer["next"]
    return events


def test_forgetting_a_key_erases_its_events_and_its_history(monkeypatch):
    monkeypatch.setattr(memory_commands, "SEARCHED_IDS", 1500)
    samples = payments()[:5000]
    terminal = next(s.features["terminal"] for s in reversed(samples) if s.label == "fraud")
    records = [r for r in records_of(samples) if r["at"] <= 1000 * samples[-1].time_s]
    driver = Driver()
    for first in range(0, len(records), 2000):
        driver.run(*records[first : first + 2000])
    features = {"card": "c", "terminal": terminal, "amount": 30}
    (before,) = chances(driver.run(event("before", features, at=records[-1]["at"])))

    own = sum(each.features["terminal"] == terminal for each in samples)
    assert forget_where(driver, terminal=terminal.upper()) == own + 1
    assert not any(_names(value, terminal) for value in driver.store.entries.values())
    (after,) = chances(driver.run(event("after", features, at=records[-1]["at"])))
    assert before > 0.5 > 0.2 > after
    assert driver.ask("forget_key", where={"shop": "x"})["has_feature"] is False


def _names(value, text):
    """Whether the MessagePack has exactly this text."""
    return bytes([0xA0 + len(text)]) + text.encode() in value


def test_reasons_name_history_features():
    samples = payments()[:8000]
    terminal = next(s.features["terminal"] for s in reversed(samples[:-400]) if s.label == "fraud")
    driver = Driver()
    driver.run(*records_of(samples))
    features = {"card": "c", "terminal": terminal, "amount": 30}
    at = int(1000 * samples[-1].time_s)
    (prediction,) = driver.run(event("e", features, at=at, explain=True))
    assert any("terminal: " in name and "fraud" in name for name in prediction.reasons.features)


def test_a_date_gives_its_age_and_is_no_category_and_no_drift():
    random = np.random.default_rng(0)
    start = datetime(2024, 1, 1, tzinfo=UTC)
    records = []
    for number, age in enumerate(random.integers(400, size=4000).tolist()):
        now = start + timedelta(hours=2 * number)
        features = {"opened": f"{now - age * DAY:%Y-%m-%d}", "x": random.normal()}
        at = int(1000 * now.timestamp())
        records += [event(number, features, at=at), label(number, age < 100, at=at)]
    driver = Driver()
    predictions = driver.run(*records)
    right = [p.label == r["label"] for p, r in zip(predictions, records[1::2], strict=True)]
    assert np.mean(right[1000:]) > 0.97
    shown = driver.ask("show")
    assert (shown["categories"], driver.alerts) == ([], [])
    assert "opened (days before the event)" in shown["numbers"]


class Recording(MajorityModel):
    def predict(self, context, fresh, queries):
        self.context, self.queries = context, queries
        return super().predict(context, fresh, queries)


def test_a_network_is_shown_the_history_that_tells_something():
    model = Recording()
    model.short_term_rows, model.long_term_rows = 750, 250
    own = Settings(model="tabpfn", refresh=250)
    pipeline = StreamPipeline(StateTransaction(MemoryStore()), "s", own, model)
    for row, (features, truth, *_) in enumerate(payments()[:4000]):
        pipeline.learn(row, pipeline.predict(row, features), truth)
    pipeline.take_predictions()
    rows = model.context.rows
    assert 3 < rows.x.shape[1] == model.queries.x.shape[1] == len(model.context.is_text) <= 15
    added = np.nan_to_num(rows.x[250:, 3:]).T
    is_fraud = rows.y[250:] == pipeline.classes.find("fraud")
    assert max(average_precision_score(is_fraud, each) for each in added) > 0.7


def slow_column_stream(count, has_column):
    random = np.random.default_rng(0)
    x = random.normal(size=count)
    labels = np.where(random.random(count) < 1 / (1 + np.exp(6 - 2 * x)), "fraud", "genuine")
    return [
        Sample({"x": value} | ({"weekday": row // 3000 % 7} if has_column else {}), truth)
        for row, (value, truth) in enumerate(zip(x.tolist(), labels.tolist(), strict=True))
    ]


def test_a_column_that_means_nothing_does_no_harm():
    losses = []
    for has_column in False, True:
        samples = slow_column_stream(40_000, has_column)
        truth = [each.label == "fraud" for each in samples[20_000:]]
        losses.append(log_loss(truth, backtested(samples, 9000)[20_000:]))
    assert losses[1] < 1.05 * losses[0]


def test_in_a_networks_context_such_a_column_does_not_mark_the_old_rows():
    model = Recording()
    model.short_term_rows, model.long_term_rows = 750, 250
    own = Settings(model="tabpfn", refresh=250, history="off")
    backtest(slow_column_stream(20_900, True), own, "s", model=model)
    weekday, x = model.context.rows.x.T
    assert set(weekday) == {6}
    assert x[:250][model.context.rows.y[:250] == 1].mean() > 1


def imported(driver, rows, delay):
    parts = list(delayed(rows, delay) if delay else as_exported(rows))
    for first in range(0, len(parts), 1000):
        sent = [[r.id, r.label, r.features, r.time_ms, r.is_selected] for r in parts[first:][:1000]]
        driver.ask("import", rows=json.loads(json.dumps(sent)))


def test_an_import_with_times_and_a_delay_leaves_the_stream_as_if_it_had_run():
    samples = payments()
    live = Driver().run(*records_of(samples))[10_000:]
    rows = [PastRow(n, s.label, s.features, int(1000 * s.time_s)) for n, s in enumerate(samples)]
    driver = Driver()
    imported(driver, rows[:10_000], DAY)
    imported(driver, rows[:10_000], DAY)
    assert (driver.counts().imported, driver.counts().pending, driver.predictions) == (
        10_000,
        0,
        [],
    )
    later = [r for r in records_of(samples) if r["id"] >= 10_000]
    assert np.abs(chances(driver.run(*later)) - chances(live)).mean() < 0.01


def test_an_imported_export_gives_the_true_rate():
    samples = slow_column_stream(44_000, True)
    records = prequential([s.features for s in samples], [s.label for s in samples])
    old, new = Driver(), Driver()
    old.run(*records[:80_000])
    imported(new, [row for _, row in old.ask("export")["rows"]], 0)
    found = chances(new.run(*records[80_000:]))
    rate = np.mean([each.label == "fraud" for each in samples])
    assert found.mean() == pytest.approx(rate, rel=0.35)


def test_the_classifier_carries_times_and_gives_one_answer_to_one_question(tmp_path):
    samples = payments()[:2500]
    expected = backtested(samples, 0)
    model = StreamClassifier(time_column="at")
    found = []
    for row, (features, truth, _, time_s, _) in enumerate(samples):
        x = features | {"at": datetime.fromtimestamp(time_s, UTC)}
        found.append(model.predict_proba_one(x))
        assert row % 3 or model.predict_proba_one(x) == found[-1]
        model.learn_one(x, truth)
        if row == 1700:
            model.save(tmp_path / "model")
            model = StreamClassifier.load(tmp_path / "model")
    assert [each.get("fraud", 0) for each in found] == pytest.approx(expected, abs=1e-3)


def test_a_declared_category_stays_one_although_it_is_a_date():
    driver = Driver(events={"categories": ["batch"]})
    driver.run(event(1, {"batch": "2030-01-31"}), label(1, "a"))
    assert driver.ask("show")["categories"] == ["batch"]


ODD_FEATURES = {
    "none": lambda random, row: {},
    "constant": lambda random, row: {"a": 1, "b": "x"},
    "extreme": lambda random, row: {"a": float(random.choice([0, -1e29, 1e29, 5e-324, row]))},
    "two types": lambda random, row: {"a": row % 7 if random.random() < 0.5 else f"c{row % 9}"},
    "never repeated": lambda random, row: {f"k{row // 3}": row, "card": row % 50},
}
ODD_LABELS = {
    "one class": lambda random, row: "a",
    "rare": lambda random, row: "ab"[int(random.random() < 0.05)],
    "many classes": lambda random, row: int(random.integers(1 + row // 100)),
}


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("labels", ODD_LABELS)
@pytest.mark.parametrize("features", ODD_FEATURES)
def test_an_odd_stream_gets_sound_answers_and_can_be_forgotten_whole(features, labels):
    random = np.random.default_rng(0)
    rows = [ODD_FEATURES[features](random, row) for row in range(2300)]
    records = prequential(rows, [ODD_LABELS[labels](random, row) for row in range(2300)])
    driver = Driver(max_features=60)
    driver.run(*records[:4200], event("why", rows[0], explain=True))
    driver.restart(max_features=60)
    driver.ask("forget", ids=["why", *map(str, range(2100))])
    assert driver.ask("show")["long_memory_rows"] == 0
    driver.run(*records[4200:])
    assert driver.dead_letters == []
    assert {each.status for each in driver.predictions} == {"warming_up", "ok"}
    totals = [sum(each.probabilities.values()) for each in driver.predictions if each.probabilities]
    assert totals == pytest.approx([1] * len(totals), abs=1e-4)


@pytest.mark.parametrize("own", [{"history": "off"}, {"long_memory_mb": 0}, {"model": "majority"}])
def test_settings_can_change_while_the_read_outs_rest(own):
    samples = list(new_shops(14_000))
    driver = Driver()
    driver.run(*prequential([each.features for each in samples], [each.label for each in samples]))
    driver.run(event("waits", samples[0].features))
    assert "readouts" not in driver.ask("show")["members"]
    driver.ask("forget", ids=["13999"])
    driver.restart(**own)
    driver.run(*[label("waits", "new")] * ("history" in own))
    after = driver.run(*prequential([samples[0].features] * 600, ["genuine"] * 600, first=20_000))
    assert {each.status for each in after} == {"ok"}


def test_a_network_that_reads_fresh_rows_gets_their_history_within_a_batch():
    class Checking(MajorityModel):
        def predict(self, context, fresh, queries):
            gaps.extend(
                np.isnan(np.frombuffer(row.vector)[3:]).all() for row in fresh if wide(context)
            )
            return super().predict(context, fresh, queries)

    def wide(context):
        return context.rows.x.shape[1] > 3

    gaps = []
    backtest(payments()[:3000], Settings(model="sequence", refresh=100), "s", model=Checking())
    assert gaps
    assert not any(gaps)


@pytest.mark.parametrize("is_by_id", [True, False])
def test_a_row_whose_id_has_expired_is_forgotten_from_the_history(is_by_id):
    def visit(id, at):
        return event(id, {"card": "mine", "terminal": "terminal-1", "amount": 5}, at=at)

    records = records_of(payments()[:3000], timedelta(0))
    start = records[2000]["at"]
    records += [visit("p", start), label("p", "fraud", at=start + 7 * DAY_S * 1000)]
    driver = Driver(label_wait="8d")
    driver.run(*sorted(records, key=lambda record: record["at"]))
    before = len(keys_in(driver, Section.KEYS))
    if is_by_id:
        assert driver.ask("forget", ids=["p"])["found"] == [True]
    else:
        forget_where(driver, card="mine")
    assert len(keys_in(driver, Section.KEYS)) == before - 2  # the card, and its pair


def test_held_labels_keep_their_class_when_its_only_learned_row_is_corrected():
    samples = list(moving_fraud(16, 200, terminals=60, compromised=3))
    records = [r for r in records_of(samples, timedelta(0)) if r["at"] <= 1000 * samples[-1].time_s]
    driver = Driver(**SILENT)
    driver.run(*records)
    rows = driver.ask("show")["long_memory_rows"]
    learned = [row.id for _, row in driver.ask("export")["rows"] if row.label == "fraud"]
    driver.run(*(label(id, "genuine", at=records[-1]["at"]) for id in learned))
    shown = driver.ask("show")
    assert learned
    assert (list(shown["classes"]), shown["long_memory_rows"]) == (["genuine"], rows)
