"""The settings for the Kafka topics, the layout of the user's records and the Schema Registry."""

import re
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    HttpUrl,
    SecretStr,
    model_validator,
)
from pydantic_settings import NoDecode

from icsl_stream.settings.values import DecimalMark, listed

PlaceKind = Literal["field", "key", "header", "constant"]


class Place(NamedTuple):
    """Where a record keeps a value such as its id: in a field, in its key or in a header.

    A place can also be a constant, which is the same for all records.
    """

    kind: PlaceKind
    name: str  # empty for the whole key

    def __str__(self) -> str:
        if self.kind == "key":
            return f"the key's field {self.name!r}" if self.name else "the key"
        return f"the {self.kind} {self.name!r}"


def place_of(text: str) -> Place:
    """Parses a place as the settings write it.

    >>> [tuple(place_of(text)) for text in ("card.id", "key", "header:x-tenant", "field:key")]
    [('field', 'card.id'), ('key', ''), ('header', 'x-tenant'), ('field', 'key')]
    """
    if text == "key":
        return Place("key", "")
    match = re.fullmatch(r"(field|key|header|constant):(\S.*)|([^:\s][^:]*)", text)
    if not match or not text.isprintable() or len(match[2] or match[3]) > 256:
        raise ValueError("expected FIELD, key, key:FIELD, header:NAME or constant:VALUE")
    return Place(match[1] or "field", match[2] or match[3])  # type: ignore[arg-type]


def _any_place(text: str) -> str:
    place_of(text)
    return text


def _varying_place(text: str) -> str:
    if place_of(text).kind == "constant":
        raise ValueError("only a stream or a label can be a constant")
    return text


AnyPlace = Annotated[str, AfterValidator(_any_place)]
VaryingPlace = Annotated[str, AfterValidator(_varying_place)]


TopicName = Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]{1,249}$")]
Name = Annotated[str, Field(min_length=1, max_length=256)]
Names = Annotated[tuple[Name, ...], NoDecode, BeforeValidator(listed)]

_PLACES = {"stream", "id", "time", "label", "features"}


class InputSettings(BaseModel, extra="forbid", frozen=True):
    """What `[events]` and `[labels]` share: the user's topics, and the places in their records."""

    topic: Annotated[tuple[TopicName, ...], NoDecode, BeforeValidator(listed)] = ()
    stream: AnyPlace | None = None
    id: VaryingPlace = "id"
    time: VaryingPlace | None = None

    @model_validator(mode="after")
    def _places_need_a_topic(self) -> Self:
        if not self.topic and (given := self.model_dump(include=_PLACES, exclude_defaults=True)):
            raise ValueError(f"{next(iter(given))} describes a topic of yours: name it in topic")
        return self


class EventSettings(InputSettings, frozen=True):
    """The `[events]` table: where events come from, and how their features are read."""

    features: Name | None = None  # the field that holds them, if they are not the whole value
    ignore: Names = ()
    categories: Names = ()
    decimal: DecimalMark = "."  # of numbers that come as text
    # What an id that comes again with other features is: a mistake, or a new version of its event.
    repeats: Literal["refuse", "replace"] = "refuse"


class LabelSettings(InputSettings, frozen=True):
    """The `[labels]` table: where labels come from."""

    label: AnyPlace = "label"


class PredictionSettings(BaseModel, extra="forbid", frozen=True):
    """The `[predictions]` table: where predictions go, and in which format."""

    topic: TopicName | None = None
    format: Literal["json", "avro", "json-schema"] = "json"
    headers: Names = ()  # to pass on from the event, besides those of tracing


_TLS = ("ca_file", "cert_file", "key_file", "key_password")
# The setting that each of these is useless without. All others need `url`.
_REQUIRES = {"password": "username", "key_file": "cert_file", "key_password": "key_file"}


class RegistrySettings(BaseModel, extra="forbid", frozen=True, hide_input_in_errors=True):
    """The `[registry]` table: how to connect to the Schema Registry."""

    url: Annotated[tuple[HttpUrl, ...], NoDecode, BeforeValidator(listed)] = ()
    username: str | None = Field(default=None, pattern=r"^[^:]+$")
    password: SecretStr | None = Field(default=None, min_length=1)
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None
    key_password: SecretStr | None = Field(default=None, min_length=1)

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        if any(url.username or url.password for url in self.url):
            raise ValueError("a URL is logged, so give the login as username and password")
        for name in (name for name, value in self if value):
            if not getattr(self, needed := _REQUIRES.get(name, "url")):
                raise ValueError(f"{name} needs {needed}")
            if name in _TLS and any(url.scheme != "https" for url in self.url):
                raise ValueError(f"{name} needs a url that starts with https")
        return self


TABLES: dict[str, type[BaseModel]] = {
    "events": EventSettings,
    "labels": LabelSettings,
    "predictions": PredictionSettings,
    "registry": RegistrySettings,
}


class TopicSettings(BaseModel, frozen=True):
    """The deployment's own topics, whose names start with `prefix`, and the user's topics."""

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
        """Where events and where labels name their stream.

        If only one of the two is set, it applies to both, so that a label finds its event.
        """
        events = self.events.stream
        labels = self.labels.stream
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
