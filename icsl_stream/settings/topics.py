"""Which topics a deployment has."""

from typing import Self

from pydantic import BaseModel, Field, model_validator

from icsl_stream.settings.places import Place, place_of
from icsl_stream.settings.records import EventSettings, LabelSettings, PredictionSettings
from icsl_stream.settings.registry import RegistrySettings

TABLES: dict[str, type[BaseModel]] = {
    "events": EventSettings,
    "labels": LabelSettings,
    "predictions": PredictionSettings,
    "registry": RegistrySettings,
}


class TopicSettings(BaseModel, frozen=True):
    prefix: str = Field(default="icsl", pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,199}$")
    partitions: int = Field(default=8, ge=1, le=1000)
    replicas: int | None = Field(default=None, ge=1)
    events: EventSettings = EventSettings()
    labels: LabelSettings = LabelSettings()
    predictions: PredictionSettings = PredictionSettings()
    registry: RegistrySettings = RegistrySettings()

    def own_topic(self, name: str) -> str:
        return f"{self.prefix}.{name}"

    @property
    def predictions_topic(self) -> str:
        return self.predictions.topic or self.own_topic("predictions")

    @property
    def stream_places(self) -> tuple[Place, Place]:
        """Of events, and of labels. One that is not given is as the other, so that they meet."""
        events, labels = self.events.stream, self.labels.stream
        either = events or labels or "constant:default"
        return place_of(either), place_of(labels or either)

    def without_users_topics(self) -> Self:
        return self.model_copy(update={name: table() for name, table in TABLES.items()})

    @model_validator(mode="after")
    def _tables_fit_together(self) -> Self:
        names = [*self.events.topic, *self.labels.topic, self.predictions.topic]
        if shared := [name for name in names if names.count(name) > 1]:
            raise ValueError(
                f"the topic {shared[0]} is named twice: events, labels and predictions "
                "cannot share a topic"
            )
        events, labels = self.stream_places
        if events.kind == labels.kind == "constant" and events != labels:
            raise ValueError("events.stream and labels.stream differ, so no label finds its event")
        if self.predictions.format != "json" and not self.registry.url:
            raise ValueError(f"predictions.format {self.predictions.format} needs registry.url")
        return self
