"""The service's guarantees as checks, each of which yields a sentence for every violation."""

import re
from contextlib import suppress

import orjson

from tests.faults.commands import essence
from tests.faults.traffic import BUILTIN_STREAMS

TOLERANCE = 1e-3
ACCURACY_TOLERANCE = 0.01  # a near tie can fall either way


def against_input(outcome, traffic):
    sent = {(stream, id) for stream, count in traffic.events.items() for id in range(count)}
    yield from _any("events without a prediction", sent - outcome.predictions.keys())
    yield from _any("predictions for no valid event", outcome.predictions.keys() - sent)
    yield from _any(
        "predictions whose repeats differ",
        [set(copies) for copies in outcome.predictions.values() if len(set(copies)) > 1],
    )
    yield from _any("bad records without a dead letter", traffic.bad - outcome.dead_letters)
    yield from _any("dead letters for no bad record", outcome.dead_letters - traffic.bad)
    losses = [alert["figures"] for alert in outcome.alerts if alert["kind"] == "input_lost"]
    yield from _any("alerts of lost input", [each for each in losses if not _is_due(each, traffic)])
    yield from _against_commands(outcome.replies, traffic.commands.due)
    for stream, events in traffic.events.items():
        labels = traffic.labels[stream]
        score = outcome.scores.get(stream, {})
        # There can be fewer, since a label that replaces one that still waits is in no count.
        repeats = score.get("duplicates", 0) + score.get("corrections", 0)
        if repeats > (sent := traffic.records[stream] - events - labels):
            yield f"{stream} scores repeats {repeats}, and its input gives {sent}"
        due = {
            "events": events,
            "labels_seen": labels + traffic.commands.imported[stream],
            "pending": events - labels,
            "early_labels": 0,
        }
        for name, count in due.items():
            if score.get(name) != count:
                yield f"{stream} scores {name} {score.get(name)}, and its input gives {count}"


def on_disks(disks, forgotten):
    """The workers must be running, and have caught up."""
    for disk in disks:
        found = set()
        for path in disk.rglob("*"):
            with suppress(FileNotFoundError, IsADirectoryError):  # RocksDB may be at work
                words = re.findall(rb"[a-z-]{10,}", path.read_bytes())
                ends = {word[at : at + 10] for word in words for at in range(len(word) - 9)}
                # RocksDB leaves out the start that a key shares with the one before.
                found |= {id for id in forgotten if id[-10:].encode() in ends}
        yield from _any(f"forgotten ids in the files of {disk.name}", found)


def _is_due(loss, traffic):
    """Skipped records are read once the group is moved back, but the alert is right till then."""
    return loss["cause"] == "skipped" and (loss["topic"], loss["partition"]) in traffic.skipped


def _against_commands(replies, due):
    yield from _any("commands without an answer", due.keys() - replies.keys())
    yield from _any(
        "commands with a wrong answer",
        [
            (request, answer[:200])
            for request, answers in replies.items()
            for answer in answers
            if due.get(request) is not None and essence(orjson.loads(answer)) != due[request]
        ],
    )


def against_undisturbed(outcome, undisturbed, figures):
    yield from _same_predictions(outcome.predictions, undisturbed.predictions, figures)
    yield from _any(
        "commands with another answer than undisturbed",
        [
            request
            for request, due in undisturbed.replies.items()
            if outcome.replies.get(request) != due
        ],
    )
    for stream, due in undisturbed.scores.items():
        score = outcome.scores.get(stream, {})
        for name in due:
            if not _same_score(stream, name, score.get(name), due[name]):
                yield f"{stream} scores {name} {score.get(name)}, and {due[name]} undisturbed"
        rows = outcome.memories.get(stream, [])
        due_rows = undisturbed.memories.get(stream, [])
        if due["labels_seen"] > due.get("forgotten", 0) and not due_rows:
            yield f"{stream} has no stored memory to compare with"
        elif rows != due_rows:
            yield f"{stream} has another memory: {len(rows)} rows, and {len(due_rows)} undisturbed"


def _same_predictions(found, undisturbed, figures):
    yield from _any("predictions that only one run made", found.keys() ^ undisturbed.keys())
    miscounted = []
    apart = []
    largest = 0
    for key in found.keys() & undisturbed.keys():
        texts = found[key][0], undisturbed[key][0]
        own, due = map(orjson.loads, texts)
        if own["labels_seen"] != due["labels_seen"]:
            miscounted.append(texts)
        # The other streams fall back while the model worker is out.
        elif own["stream"] in BUILTIN_STREAMS:
            distance = _distance(own["probabilities"], due["probabilities"])
            largest = max(largest, distance)
            if distance > TOLERANCE or own["status"] != due["status"]:
                apart.append(texts)
    figures["Largest difference from an undisturbed probability"] = f"{largest:.1e}"
    yield from _any("predictions with another labels_seen than undisturbed", miscounted)
    yield from _any("predictions with another answer than undisturbed", apart)


def _distance(own, due):
    if own.keys() != due.keys():
        return 1
    return max((abs(own[name] - due[name]) for name in own), default=0)


def _same_score(stream, name, own, due):
    if stream not in BUILTIN_STREAMS and name in ("accuracy", "estimated_accuracy"):
        return True  # a fallback has another answer
    if name == "rolling" and own:
        same = ("labels", "baseline_accuracy", "accuracy", "estimated_accuracy")
        return all(_same_score(stream, each, own[each], due[each]) for each in same)
    if name not in ("accuracy", "estimated_accuracy") or None in (own, due):
        return own == due
    return abs(own - due) <= ACCURACY_TOLERANCE


def _any(what, found):
    if found:
        yield f"{what}: {len(found):,}, such as {sorted(found, key=str)[:2]}"
