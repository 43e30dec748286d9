"""The tables `[events]`, `[labels]` and `[predictions]`: users' own topics and their records."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, BeforeValidator, Field, model_validator
from pydantic_settings import NoDecode

from icsl_stream.settings.places import AnyPlace, VaryingPlace
from icsl_stream.settings.values import DecimalMark, listed

TopicName = Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]{1,249}$")]
Name = Annotated[str, Field(min_length=1, max_length=256)]
Names = Annotated[tuple[Name, ...], NoDecode, BeforeValidator(listed)]

_PLACES = {"stream", "id", "time", "label", "features"}


class InputSettings(BaseModel, extra="forbid", frozen=True):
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
    features: Name | None = None  # the field that holds them, if they are not the whole value
    ignore: Names = ()
    categories: Names = ()
    decimal: DecimalMark = "."  # of numbers that come as text
    # What an id that comes again with other features is: a mistake, or a new version of its event.
    repeats: Literal["refuse", "replace"] = "refuse"


class LabelSettings(InputSettings, frozen=True):
    label: AnyPlace = "label"


class PredictionSettings(BaseModel, extra="forbid", frozen=True):
    topic: TopicName | None = None
    format: Literal["json", "avro", "json-schema"] = "json"
    headers: Names = ()  # to pass on from the event, besides those of tracing
