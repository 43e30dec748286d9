"""`icsl memory`, as users run it."""

import csv
import json
import subprocess
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from harness.driver import command, event, label, prequential, threshold_task
from harness.processes import ICSL, error_of, wait_for
from tests.support.log import TOPICS, CrashError, Logs, new_table

ROWS, LABELS = threshold_task(1500)


def test_a_memory_is_imported_exported_forgotten_and_reset_across_a_crash(deployment, tmp_path):
    def memory(*arguments):
        return deployment.icsl("memory", *arguments, "--stream", "cards")

    def refusal(*arguments):
        return error_of("memory", *arguments, "--stream", "cards", env=deployment.env)

    file = tmp_path / "history.csv"
    export = tmp_path / "memory.jsonl"
    with file.open("w", newline="") as output:
        lines = [[*row.values(), "PT", y] for row, y in zip(ROWS, LABELS, strict=True)]
        csv.writer(output).writerows([[*"abc", "country", "label"], *lines, [1, 2, 3, "BR", ""]])
    deployment.create(partitions=1)
    assert "no worker is running" in refusal("show")
    worker = deployment.worker()

    unique = tmp_path / "unique.csv"
    unique.write_text("a,label\n" + "".join(f"1,{max(0, n - 1200)}\n" for n in range(1500)))
    assert "max_classes" in refusal("import", unique)
    assert "there is no stream 'cards'" in refusal("forget", "t-1")
    assert memory("import", file).splitlines() == [
        "Imported 1,500 rows into the stream cards.",
        "Skipped 1 with no label.",
    ]
    assert "Skipped 1,500 with known ids" in memory("import", file)

    secret = {"a": 2.0, "b": 0.0, "c": 0.0, "country": "Atlantis"}
    deployment.send(
        [event("person-17", secret, stream="cards"), label("person-17", 7, stream="cards")]
    )
    memory("export", export)
    rows = [json.loads(line) for line in export.read_text().splitlines()]
    assert [row["features"] for row in rows[:-1]] == [row | {"country": "PT"} for row in ROWS]
    assert abs(datetime.fromisoformat(rows[-1].pop("event_time")) - datetime.now(UTC)) < timedelta(
        hours=1
    )
    assert rows[-1] == {"icsl_export": 1, "id": "person-17", "features": secret, "label": 7}
    (prediction,) = deployment.predictions().values()
    assert (prediction["status"], prediction["label"]) == ("ok", "up")

    def is_in_changelog():
        journal = b"".join(message.value() for message in deployment.read("state-changelog"))
        return b"person-17" in journal or b"Atlantis" in journal

    assert is_in_changelog()
    assert memory("forget", "person-17", "t-9").splitlines() == [
        "Forgot person-17.",
        "The stream cards holds no id t-9.",
    ]
    wait_for(lambda: not is_in_changelog())
    worker.stop()
    deployment.worker(disk="another")
    shown = json.loads(memory("show", "--json"))
    assert (shown["rows"], shown["categories"]) == (1500, ["country"])
    assert "7" not in shown["classes"]

    reset = [
        *ICSL,
        "memory",
        "reset",
        "--stream",
        "cards",
        "--brokers",
        deployment.env["ICSL_BROKERS"],
    ]
    reset += ["--prefix", deployment.prefix]
    declined = subprocess.run(reset, input="", capture_output=True, text=True)
    assert (declined.returncode, "not confirmed" in declined.stderr) == (1, True)
    assert "had 1,500 remembered rows" in memory("reset", "--yes")
    memory("import", export)
    assert memory("export") == export.read_text()


def test_a_forget_outlasts_a_crash_at_any_write(tmp_path):
    for writes in range(1, 6):
        logs = Logs()
        logs.add_input([*prequential(ROWS[:20], LABELS[:20]), event("person-17", ROWS[0])])
        processor = logs.run(logs.start(new_table(tmp_path)))
        logs.add_input([command("forget", ids=["person-17"])], first_offset=100)
        logs.writes_left = writes
        with suppress(CrashError):
            logs.run(processor)
        logs.writes_left = None
        processor = logs.run(logs.start(new_table(tmp_path)))
        assert set(logs.values[TOPICS.replies]) == {b'{"found":[true]}'}
        kept = logs.values[TOPICS.changelog][processor.journal.position.snapshots.base :]
        assert b"person-17" not in b"".join(kept)
        assert processor.engine.counts()["default"].labels_seen == 20
