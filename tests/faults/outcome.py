"""What a deployment has published and stored."""

from collections import defaultdict
from dataclasses import dataclass

import orjson

from icsl_stream.settings import Settings
from tests.support.stored import stored_memories

STRAY_KEY = b"stray"


@dataclass
class Outcome:
    """The contents of a deployment's output topics, and its stored memories."""

    predictions: dict  # by (stream, id), the bytes of each one published, repeats too
    scores: dict  # by stream, the latest
    dead_letters: set  # of (key, value)
    alerts: list
    memories: dict  # by stream
    replies: dict  # by request, the bytes of each answer


def read_outcome(deployment):
    def read(name):
        return [message for message in deployment.read(name) if message.key() != STRAY_KEY]

    predictions = defaultdict(list)
    replies = defaultdict(set)
    for message in read("replies"):
        replies[message.key().decode()].add(message.value())
    for message in deployment.read("predictions"):
        body = orjson.loads(message.value())
        predictions[body["stream"], body["id"]].append(message.value())
    settings = Settings(brokers=deployment.env["ICSL_BROKERS"], prefix=deployment.prefix)
    return Outcome(
        predictions=dict(predictions),
        scores={m.key().decode(): orjson.loads(m.value()) for m in read("scores")},
        dead_letters={(m.key(), m.value()) for m in read("dead-letters")},
        alerts=[orjson.loads(message.value()) for message in read("alerts")],
        memories=stored_memories(settings),
        replies=dict(replies),
    )
