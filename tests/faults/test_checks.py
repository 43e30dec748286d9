"""The harness is worth only as much as its checks can find."""

import json
from collections import Counter
from types import SimpleNamespace

import pytest

from tests.faults.checks import against_input, against_undisturbed, on_disks
from tests.faults.outcome import Outcome

STREAM = "builtin-0"
SENT = SimpleNamespace(
    events=Counter({STREAM: 2}),
    labels=Counter({STREAM: 1}),
    records=Counter({STREAM: 3}),
    bad={(b"k", b"{")},
    skipped={("features", 0)},
    commands=SimpleNamespace(due={"export": {"rows": ["a"]}, "show": None}, imported=Counter()),
)


def loss(cause, partition):
    figures = {"cause": cause, "topic": "features", "partition": partition}
    return {"kind": "input_lost", "figures": figures}


def reply(request, *answers):
    return lambda outcome: outcome.replies.update({request: set(answers)})


def prediction(up=0.5, **changes):
    body = {"stream": STREAM, "status": "ok", "labels_seen": 0, "probabilities": {"up": up}}
    return json.dumps(body | changes).encode()


def sound():
    counts = {"events": 2, "labels_seen": 1, "pending": 1, "early_labels": 0, "duplicates": 0}
    return Outcome(
        predictions={(STREAM, 0): [prediction()] * 2, (STREAM, 1): [prediction()]},
        scores={STREAM: counts | {"accuracy": 0.5}},
        dead_letters=set(SENT.bad),
        alerts=[{"kind": "error_rise"}, loss("skipped", 0)],
        memories={STREAM: ["row"]},
        replies={"export": {b'{"rows": [[0, ["a", "up", {}]]]}'}, "show": {b'{"rows": 1}'}},
    )


def problems(outcome):
    return [*against_input(outcome, SENT), *against_undisturbed(outcome, sound(), {})]


def answer(*copies, id=1):
    return lambda outcome: outcome.predictions.update({(STREAM, id): list(copies)})


def score(**changes):
    return lambda outcome: outcome.scores[STREAM].update(changes)


DAMAGE = {
    "events without a prediction": lambda outcome: outcome.predictions.popitem(),
    "predictions for no valid event": answer(prediction(), id="aborted-1"),
    "repeats differ": answer(prediction(), prediction(0.5000001)),
    "another labels_seen": answer(prediction(labels_seen=1)),
    "another answer": answer(prediction(0.502)),
    "without a dead letter": lambda outcome: outcome.dead_letters.clear(),
    "for no bad record": lambda outcome: outcome.dead_letters.add((None, b"{}")),
    "lost input": lambda outcome: outcome.alerts.append(loss("deleted", 0)),
    "alerts of lost input": lambda outcome: outcome.alerts.append(loss("skipped", 1)),
    "commands without an answer": lambda outcome: outcome.replies.clear(),
    "commands with a wrong answer": reply("export", b'{"rows": []}'),
    "commands with another answer": reply("show", b'{"rows": 1}', b'{"rows": 2}'),
    "repeats 1, and its input gives 0": score(corrections=1),
    "labels_seen 2, and its input gives 1": score(labels_seen=2),
    "early_labels 1, and its input gives 0": score(early_labels=1),
    "duplicates 1, and 0 undisturbed": score(duplicates=1),
    "accuracy 0.6, and 0.5 undisturbed": score(accuracy=0.6),
    "another memory": lambda outcome: outcome.memories.update({STREAM: ["another row"]}),
}


def test_a_sound_outcome_passes_with_rounding_errors():
    outcome = sound()
    answer(prediction(0.5005))(outcome)
    assert problems(outcome) == []


@pytest.mark.parametrize("words", DAMAGE)
def test_damage_is_named(words):
    outcome = sound()
    DAMAGE[words](outcome)
    assert words in "\n".join(problems(outcome))


def test_a_forgotten_id_in_a_workers_file_is_named(tmp_path):
    (tmp_path / "000001.sst").write_bytes(b"\0kept-id\0forgotten-id\0")
    assert list(on_disks([tmp_path], {"another-id"})) == []
    assert "forgotten-id" in "".join(on_disks([tmp_path], {"forgotten-id"}))
