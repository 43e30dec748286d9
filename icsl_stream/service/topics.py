"""The topics of a deployment: their names, and what `topics/topics.toml` declares of them."""

import tomllib
from dataclasses import dataclass, field
from importlib.resources import files

from icsl_stream.settings.topics import TopicSettings


@dataclass(frozen=True)
class Declaration:
    schema: str | None = None
    partitions: int | None = None
    config: dict[str, str | int] = field(default_factory=dict)
    required: dict[str, str | int] = field(default_factory=dict)


class Topics:
    def __init__(self, settings: TopicSettings) -> None:
        prefix = settings.prefix
        text = (files("icsl_stream") / "topics/topics.toml").read_text()
        self.declared = {
            f"{prefix}.{name}": Declaration(**table) for name, table in tomllib.loads(text).items()
        }
        self.features = f"{prefix}.features"
        self.labels = f"{prefix}.labels"
        self.predictions = f"{prefix}.predictions"
        self.alerts = f"{prefix}.alerts"
        self.scores = f"{prefix}.scores"
        self.dead_letters = f"{prefix}.dead-letters"
        self.commands = f"{prefix}.commands"
        self.replies = f"{prefix}.replies"
        self.ordered = f"{prefix}.ordered"
        self.changelog = f"{prefix}.state-changelog"
        self.inputs = (self.features, self.labels, self.commands)
        self.group = f"{prefix}.workers"
