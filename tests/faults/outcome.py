"""What a deployment has published and stored."""

from collections import defaultdict
from dataclasses import dataclass

import orjson

from icsl_stream.settings import Settings
from tests.support.stored import stored_memories


@dataclass
class Outcome:
    predictions: dict  # by (stream, id), the bytes of each one published, repeats too
    scores: dict  # by stream, the latest
    dead_letters: set  # of (key, value)
    alerts: list
    memories: dict  # by stream


def read_outcome(deployment):
    predictions = defaultdict(list)
    for message in deployment.read("predictions"):
        body = orjson.loads(message.value())
        predictions[body["stream"], body["id"]].append(message.value())
    settings = Settings(brokers=deployment.env["ICSL_BROKERS"], prefix=deployment.prefix)
    return Outcome(
        predictions=dict(predictions),
        scores={score["stream"]: score for score in deployment.read_json("scores")},
        dead_letters={(m.key(), m.value()) for m in deployment.read("dead-letters")},
        alerts=deployment.read_json("alerts"),
        memories=stored_memories(settings),
    )
