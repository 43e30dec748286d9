"""The topics of a deployment: their names, and what `topics/topics.toml` declares of them."""

import tomllib
from dataclasses import dataclass, field
from functools import cached_property
from importlib.resources import files
from typing import Any

from icsl_stream.errors import IcslError
from icsl_stream.messages.codecs import Codecs
from icsl_stream.settings.topics import TopicSettings

LIVE_MS = 1000  # an input record whose timestamp is further from now is part of a bulk load
# A timestamp that is further ahead of now comes from a wrong clock. Kafka 4 refuses such records,
# unless it is told otherwise.
WRONG_CLOCK_MS = 3_600_000


@dataclass(frozen=True)
class Declaration:
    """One topic's table in `topics/topics.toml`.

    The topic is created with `config` and `required`. Only `required` is checked afterwards.
    """

    schema: str | None = None
    partitions: int | None = None
    config: dict[str, str | int] = field(default_factory=dict)
    required: dict[str, str | int] = field(default_factory=dict)


class Topics:
    """The names of a deployment's topics and of its consumer group.

    "Own" topics are those that icsl declares and creates. "Users'" topics are existing ones that
    the settings name. Workers read our own inputs as well as the user's, never in their place.
    """

    def __init__(self, settings: TopicSettings, registry_client: Any = None) -> None:
        self._settings = settings
        self._registry_client = registry_client
        own = settings.own_topic
        text = (files("icsl_stream") / "topics/topics.toml").read_text()
        self.declared = {
            own(name): Declaration(**table) for name, table in tomllib.loads(text).items()
        }
        self.features = own("features")
        self.labels = own("labels")
        self.predictions = settings.predictions_topic
        self.alerts = own("alerts")
        self.scores = own("scores")
        self.dead_letters = own("dead-letters")
        self.resent = own("resent")
        self.commands = own("commands")
        self.replies = own("replies")
        self.ordered = own("ordered")
        self.changelog = own("state-changelog")
        self.group = own("workers")
        self.own_inputs = (self.features, self.labels, self.commands, self.resent)
        self.users_inputs = (*settings.events.topic, *settings.labels.topic)
        self.inputs = (*self.own_inputs, *self.users_inputs)
        self.all_events = (self.features, *settings.events.topic)
        self.all_labels = (self.labels, *settings.labels.topic)
        self.users = list(self.users_inputs)
        if self.predictions != own("predictions"):
            self.users.append(self.predictions)
        if ours := [name for name in self.users if name in self.declared]:
            raise IcslError(f"bad setting: {ours[0]} is icsl's own topic, so name one of yours")

    @cached_property
    def codecs(self) -> Codecs:
        """The readers and writers of the topics' records. They are built on first use."""
        return Codecs(self._settings, self._registry_client)

    def missing(self, names: list[str]) -> str:
        """The error message for topics that do not exist."""
        if users := [name for name in names if name in self.users]:
            return (
                f"there is no topic {', '.join(users)}, or no right to it: check the settings, "
                "since icsl never creates a topic of yours"
            )
        return f"there is no topic {', '.join(names)}: run `icsl topics create`"
