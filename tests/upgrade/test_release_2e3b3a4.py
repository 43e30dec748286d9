"""What the release 2e3b3a4 stored must open whole in every later one. Never write its files anew.

All three hold generated payments, of which those from PT and McKinley are `Fraud`.

`deployment.msgpack` has one partition's changelog and its unread envelopes, and beside them the
scores and exports that the release gave for its streams:

- `cards` has learned rows, with the classes `Fraud`, `fraud` and `n/a` among them, a waiting event,
  an expired one, and a label whose event has not come.
- `silent` has a default label, and 40 events that are not ripe, some with held labels.
- `reset` is halfway through a reset, with one event stored behind it and one unread.
"""

import json
from pathlib import Path

import pytest

from harness.driver import Driver, command, event, label, prequential
from icsl_stream import StreamClassifier
from icsl_stream.engine.monitoring.scores import stored_scores
from icsl_stream.estimator import saved
from icsl_stream.evaluation.files.sample_file import SampleFile
from icsl_stream.evaluation.import_file import ImportFile
from icsl_stream.messages.binary import unpack
from tests.support.log import TOPICS, Logs, new_table

SAMPLES = Path(__file__).parent / "2e3b3a4"
STORED = unpack((SAMPLES / "deployment.msgpack").read_bytes(), dict)
DAY = 86_400_000
NOW = 1_800_000_000_000 + 31 * DAY
CLASSES = {"PT": "Fraud", "pt": "Fraud", "McKinley": "Fraud", "br": "genuine", "De": "genuine"}


class Upgraded:
    """A worker of today on the stored deployment. It is restarted on a new disk for each call."""

    def __init__(self, folder):
        self.logs, self._folder, self._routed = Logs(), folder, STORED["routed"]
        self.logs.first = STORED["first"]
        self.logs.values[TOPICS.changelog] = list(STORED["changelog"])
        self.logs.values[TOPICS.ordered] = list(STORED["ordered"])
        self.send()

    def send(self, *records, stream="cards"):
        records = [record | {"at": NOW, "stream": stream} for record in records]
        self.logs.add_input(records, self._routed)
        self._routed += len(records)
        self._processor = self.logs.run(
            self.logs.start(new_table(self._folder), **STORED["settings"])
        )

    def ask(self, action, stream="cards", **more):
        self.send(command(action, **more), stream=stream)
        return self.published("replies")[-1]

    def published(self, topic):
        return [json.loads(value) for value in self.logs.values[getattr(TOPICS, topic)]]

    def scores(self, stream="cards"):
        rolling, _ = stored_scores(self._processor.journal.table, stream)
        return self._processor.engine.counts()[stream].summary() | rolling.summary()


@pytest.fixture
def upgraded(tmp_path):
    return Upgraded(tmp_path)


@pytest.mark.parametrize("stream", ["cards", "silent"])
def test_a_stream_keeps_its_rows_and_scores(upgraded, stream):
    rows = upgraded.ask("export", stream)["rows"]
    assert [row[:3] for _, row in rows] == STORED["exports"][stream]
    scores = upgraded.scores(stream)
    assert {name: scores[name] for name in STORED["scores"][stream]} == STORED["scores"][stream]


def test_stored_categories_match_new_events(upgraded):
    upgraded.send(*(event(name, {"country": name, "amount": 5}) for name in CLASSES))
    answers = {each["id"]: each for each in upgraded.published("predictions")}
    assert {name: answers[name]["label"] for name in CLASSES} == CLASSES
    assert {answers[name]["status"] for name in CLASSES} == {"ok"}


def test_stored_ids_are_known_although_their_values_are_now_read_otherwise(upgraded):
    upgraded.send(*STORED["events"])
    assert upgraded.scores()["duplicates"] == len(STORED["events"]) == 4
    assert upgraded.logs.values[TOPICS.dead_letters] == []
    upgraded.send(event(899, {"country": "PT", "amount": 1000}))
    assert len(upgraded.logs.values[TOPICS.dead_letters]) == 1


def test_what_was_waiting_finds_its_partner_and_stored_classes_stay_apart(upgraded):
    before = upgraded.ask("show")["classes"]
    upgraded.send(label("waiting", "fraud"), event("early", {"amount": 3}), label(899, "n/a"))
    upgraded.send(label("expired", "Fraud"))
    scores = upgraded.scores()
    assert (scores["pending"], scores["early_labels"], scores["late_labels"]) == (0, 0, 1)
    assert (scores["labels_seen"], scores["corrections"]) == (904, 1)
    rows = {id: row[:2] for _, (id, *row) in upgraded.ask("export")["rows"]}
    assert rows["waiting"] == ["fraud", {"amount": 7, "country": "Only Here", "rare": 1}]
    assert (rows["early"][0], rows[899][0]) == ("genuine", "n/a")
    assert list(upgraded.ask("show")["classes"]) == list(before)


def test_a_stored_stream_gains_a_history_and_a_long_memory(upgraded):
    countries = list(CLASSES) * 160
    rows = [{"country": name, "amount": number % 90} for number, name in enumerate(countries)]
    upgraded.send(*prequential(rows, [CLASSES[name] for name in countries], first=5000))
    upgraded.send(label("waiting", "fraud"), label(899, "genuine"))
    shown = upgraded.ask("show")
    assert "country" in shown["keys"]
    assert shown["long_memory_rows"] > 400
    assert upgraded.logs.values[TOPICS.dead_letters] == []


def test_unripe_events_take_their_held_labels_or_the_default(upgraded):
    held = STORED["scores"]["silent"]["held_labels"]
    upgraded.logs.add_tick(NOW + 20 * DAY)
    upgraded.send()
    scores = upgraded.scores("silent")
    assert (scores["labels_seen"], scores["pending"], scores["held_labels"]) == (160, 0, 0)
    assert scores["assumed_labels"] == STORED["scores"]["silent"]["assumed_labels"] + 40 - held > 0


def test_a_reset_is_finished_and_the_records_behind_it_are_answered(upgraded):
    assert [each["id"] for each in upgraded.published("predictions")] == ["after", "unread"]
    assert upgraded.scores("reset")["events"] == 2


def test_stored_events_can_be_forgotten_with_what_only_they_had(upgraded):
    assert upgraded.ask("forget", ids=["waiting", "899"]) == {"found": [True, True]}
    shown = upgraded.ask("show")
    assert (shown["numbers"], shown["categories"]) == (["amount"], ["country", "fee"])
    assert shown["rows"] == len(STORED["exports"]["cards"]) - 1


def test_an_export_is_imported_whole():
    rows = [
        [r.id, r.label, r.features] for r in ImportFile(SampleFile(SAMPLES / "export.jsonl"), None)
    ]
    driver = Driver()
    assert driver.ask("import", rows=rows) == {"imported": len(rows), "skipped": 0}
    exported = [row for _, row in driver.ask("export")["rows"]]
    assert [(row.id, row.features["country"]) for row in exported] == [
        (id, features["country"]) for id, _, features in STORED["exports"]["cards"]
    ]
    assert set(driver.ask("show")["classes"]) == {"Fraud", "genuine", "n/a"}


def test_a_saved_classifier_goes_on_with_its_waiting_prediction(tmp_path):
    model = StreamClassifier.load(SAMPLES / "classifier.icsl")
    model.save(tmp_path / "again.icsl")
    model = StreamClassifier.load(tmp_path / "again.icsl")
    model.learn_one({"country": "Only Here", "amount": 7}, "genuine")
    model.save(tmp_path / "learned.icsl")
    assert saved.from_bytes((tmp_path / "learned.icsl").read_bytes(), "it").waiting == []
    assert {name: model.predict_one({"country": name, "amount": 5}) for name in CLASSES} == CLASSES
    assert model.short_term_rows == 150
