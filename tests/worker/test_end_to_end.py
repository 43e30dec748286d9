"""Events and labels in, predictions and alerts out, on Apache Kafka with real processes."""

import csv
import gzip
import json
import os
import time
from itertools import islice

import jsonschema
import pytest
import urllib3
from confluent_kafka import Producer

from harness.checkpoint import reference_probabilities
from harness.driver import (
    assert_as_offline,
    event,
    label,
    prequential,
    real_stream,
    threshold_task,
)
from harness.processes import ROOT, error_of, free_port, icsl, wait_for
from tests.support.algorithm_1 import NaiveMemory

ELEC_ROWS = 45_312 if os.environ.get("WHOLE_ELEC") else 24_000


def assert_valid(schema, bodies):
    validator = jsonschema.Draft202012Validator(
        json.loads((ROOT / f"topics/schemas/{schema}.json").read_text())
    )
    assert bodies
    for body in bodies[:200]:
        validator.validate(body)
        assert set(body) <= set(validator.schema["properties"])


def test_elec_with_a_kill_halfway(deployment):
    path = real_stream("elec")
    with gzip.open(path, "rt") as file:
        truth = [row["label"] for row in islice(csv.DictReader(file), ELEC_ROWS)]
    deployment.icsl("topics", "create")
    worker = deployment.worker()
    replay = deployment.start("replay", path, "--limit", ELEC_ROWS)
    wait_for(lambda: len(deployment.read("predictions")) >= ELEC_ROWS / 2)
    worker.kill()
    at_the_kill = len(deployment.predictions())
    assert at_the_kill < ELEC_ROWS
    assert replay.wait() == 0
    deployment.worker()
    score = deployment.settle()["default"]

    by_row = {int(id.rpartition("-")[2]): p for (_, id), p in deployment.predictions().items()}
    assert sorted(by_row) == list(range(ELEC_ROWS))
    assert (score["labels_seen"], score["pending"], score["duplicates"]) == (ELEC_ROWS, 0, 0)
    accuracy = sum(by_row[row]["label"] == truth[row] for row in range(100, ELEC_ROWS)) / (
        ELEC_ROWS - 100
    )
    alerts = deployment.read_json("alerts")
    print(f"killed at {at_the_kill}; {accuracy:.4f} right, {len(alerts)} alerts")
    assert accuracy >= 0.94
    assert score["accuracy"] == pytest.approx(accuracy)
    # Only drift alerts have an episode. The kill may have repeated some.
    assert 0 < len({(a["figures"]["episode"], a["state"]) for a in alerts}) <= ELEC_ROWS / 2000
    assert_valid("alert", alerts)
    for schema, topic in [
        ("event", "features"),
        ("label", "labels"),
        ("prediction", "predictions"),
        ("score", "scores"),
    ]:
        assert_valid(schema, deployment.read_json(topic))


@pytest.mark.timeout(1200)
def test_handbook_with_its_own_times_and_a_kill_halfway_gets_the_backtests_predictions(
    deployment, tmp_path
):
    # The whole stream takes minutes, so by default a part of it runs with a shorter delay.
    rows, delay = (480_234, "7d") if os.environ.get("WHOLE_HANDBOOK") else (25_000, "6h")
    file = real_stream("operations/handbook"), "--limit", rows, "--time-column", "ts"
    file += "--delay", delay
    worker = deployment.create().worker()
    replay = deployment.start("replay", *file)

    def await_events(least):
        def has_them():
            return deployment.status()["streams"].get("default", {}).get("events", 0) >= least

        wait_for(has_them, timeout_s=500)

    await_events(rows / 2)
    worker.kill()
    assert replay.wait() == 0
    deployment.worker()
    deployment.icsl("evaluate", *file, "--predictions", tmp_path / "offline.jsonl")
    await_events(rows)
    deployment.settle()

    by_row = {int(id.rpartition("-")[2]): p for (_, id), p in deployment.predictions().items()}
    offline = map(json.loads, (tmp_path / "offline.jsonl").read_text().splitlines())
    expected = [each["probabilities"].get("1", 0) for each in offline]
    published = [by_row[row]["probabilities"].get("1", 0) for row in range(rows)]
    assert published == pytest.approx(expected, abs=1e-3)
    assert "trees" in json.loads(deployment.icsl("memory", "show", "--json"))["members"]

    forgot = deployment.icsl("memory", "forget", "--where", "terminal=3156")
    with gzip.open(file[0], "rt") as lines:
        own = sum(row["terminal"] == "3156" for row in islice(csv.DictReader(lines), rows))
    assert forgot == f"Forgot the history of terminal=3156, and {own} events.\n"
    assert "no feature 'till'" in error_of(
        "memory", "forget", "--where", "till=1", env=deployment.env
    )


def test_each_bad_record_is_one_dead_letter_and_its_neighbours_are_untouched(deployment):
    bad = {
        b"{oops": "not valid JSON",
        b"\xff\xfe": "not UTF-8",
        None: "null",
        b'{"features": {}}': "'id' is missing",
        json.dumps(event("big", {"a": "x" * 900_000})).encode(): "too large",
        json.dumps(event("packed", {"a": "x" * 3_000_000})).encode(): "too large",
        b'{"id": 1, "features": ' + b"[" * 50_000: "nested",
        json.dumps(event(0, {"a": 99})).encode(): "other features",
    }
    good = [*prequential(*threshold_task(len(bad))), event("nan", {"a": float("nan")})]
    records = list(good)
    for at, value in enumerate(bad, 1):
        records.insert(3 * at - 1, ("features", value))
    deployment.create().send(records, **{"compression.type": "gzip", "message.max.bytes": 5 << 20})
    worker = deployment.worker()
    deployment.settle()
    worker.stop()
    deployment.worker(disk="another")  # a clean restart repeats nothing
    deployment.settle()

    assert len(deployment.read("predictions")) == len(bad) + 1
    assert_as_offline(deployment.predictions(), good)
    letters = deployment.read("dead-letters")
    assert len(letters) == len(bad)
    origins = {
        m.value(): (m.topic(), str(m.partition()), str(m.offset()))
        for m in deployment.read("features")
    }
    for letter in letters:
        headers = {name: value.decode() for name, value in letter.headers()}
        assert_valid("dead-letter-headers", [headers])
        assert bad[letter.value()] in headers.pop("reason")
        assert tuple(headers.values()) == origins[letter.value()]
    shown = deployment.icsl("tail", "dead-letters", "--from-beginning", "--no-follow").splitlines()
    assert len([json.loads(line)["reason"] for line in shown]) == len(bad)


def test_a_record_too_large_for_a_dead_letter_is_cut(deployment):
    records = [("features", b"x" * 20_000_000), event(1, {"a": 1})]
    deployment.create().send(records, **{"compression.type": "gzip", "message.max.bytes": 30 << 20})
    deployment.worker()
    assert deployment.settle()["default"]["events"] == 1
    assert [len(letter.value()) for letter in deployment.read("dead-letters")] == [6 << 20]


def test_aborted_transactions_are_not_read(deployment):
    deployment.create().worker()
    producer = Producer(deployment.client | {"transactional.id": deployment.prefix})
    producer.init_transactions(60)
    for id, end in enumerate([producer.abort_transaction, producer.commit_transaction] * 2):
        producer.begin_transaction()
        producer.produce(deployment.topic("features"), json.dumps(event(id, {"a": 1})), "key")
        producer.flush()
        end()
    wait_for(lambda: len(deployment.predictions()) >= 2)
    deployment.settle()
    assert set(deployment.predictions()) == {("default", 1), ("default", 3)}


def test_an_idle_deployment_expires_across_a_restart_and_ignores_a_stamp_years_ahead(
    deployment, tmp_path
):
    config = tmp_path / "icsl.toml"
    config.write_text('[streams.quick]\nlabel_wait = "4s"')
    deployment.create(partitions=1).configure("features", "message.timestamp.after.max.ms", 2**62)
    worker = deployment.worker("--config", config)
    deployment.send([event(1, {}), event(1, {}, stream="quick"), label(2, "a", stream="quick")])
    deployment.send([event(2, {})], first_ms=int(1000 * time.time()) + 10**11)
    assert deployment.settle()["quick"]["pending"] == 1
    worker.stop()
    deployment.worker("--config", config)
    wait_for(lambda: deployment.settle()["quick"]["expired_labels"] == 1)
    scores = deployment.settle()
    assert (scores["quick"]["pending"], scores["quick"]["expired_events"]) == (0, 1)
    assert (scores["default"]["pending"], scores["default"]["expired_events"]) == (2, 0)


def test_under_the_paper_preset_kafka_carries_what_tabpfn_says(deployment, processes, checkpoint):
    rows, labels = threshold_task(1106)
    # Events first and labels after: the memory fills without a refit for each row.
    filling = prequential(rows[:1100], labels[:1100])
    deployment.create().send(
        filling[::2] + filling[1::2] + prequential(rows[1100:], labels[1100:], 1100)
    )
    port = free_port()
    processes.model_worker(port, "--checkpoint", checkpoint)
    deployment.worker(
        "--model", "tabpfn", "--memory", "paper", "--model-url", f"http://127.0.0.1:{port}"
    )
    deployment.settle()

    published = deployment.predictions()
    memory = NaiveMemory()
    for id, (row, y) in enumerate(zip(rows, labels, strict=True)):
        x = list(row.values())
        if id >= 1100:
            (expected,) = reference_probabilities(
                checkpoint, *zip(*memory.context(), strict=True), [x]
            )
            actual = published["default", id]
            assert (actual["status"], actual["model"], actual["labels_seen"]) == (
                "ok",
                "tabpfn",
                id,
            )
            assert actual["probabilities"] == pytest.approx(expected, abs=1e-4)
        memory.add(x, y)
    assert len({published["default", id]["probabilities"]["up"] for id in range(1100, 1106)}) == 6


def test_replay_status_tail_and_health(deployment, tmp_path):
    file = tmp_path / "rows.csv"
    file.write_text(
        "key,x,label\n" + "".join(f"k{n},{n % 2},{'ab'[n % 2]}\n" for n in range(150)) + "last,1,\n"
    )
    deployment.create().icsl(
        "replay", file, "--stream", "[b]cards", "--id-column", "key", "--delay", 3
    )
    assert json.loads(deployment.icsl("status", "--json")) == {
        "workers": 0,
        "lag": 301,
        "streams": {},
        "members": [],
        "alerts": [],
    }
    port = free_port()
    deployment.worker("--web-port", port)
    assert urllib3.request("GET", f"http://127.0.0.1:{port}/health").json() == {"status": "ok"}
    deployment.settle()
    published = deployment.predictions()
    assert [published["[b]cards", f"k{n}"]["labels_seen"] for n in range(150)] == [0] * 3 + list(
        range(147)
    )
    assert deployment.icsl("status").splitlines()[-1].split()[:5] == [
        "[b]cards",
        "151",
        "150",
        "1",
        "100.00%",
    ]
    tailed = deployment.icsl("tail", "predictions", "--from-beginning", "--limit", 2).splitlines()
    assert [json.loads(line)["stream"] for line in tailed] == ["[b]cards"] * 2
    busy = icsl(
        "worker", "--web-port", port, "--data-dir", tmp_path, env=deployment.env, check=False
    )
    assert busy.stderr == f"icsl: cannot listen on 127.0.0.1:{port}: Address already in use\n"
