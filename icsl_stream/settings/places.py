"""Where in a Kafka record something is."""

import re
from typing import Annotated, Literal, NamedTuple

from pydantic import AfterValidator

Kind = Literal["field", "key", "header", "constant"]


class Place(NamedTuple):
    kind: Kind
    name: str  # empty for the whole key

    def __str__(self) -> str:
        if self.kind == "key":
            return f"the key's field {self.name!r}" if self.name else "the key"
        return f"the {self.kind} {self.name!r}"


def place_of(text: str) -> Place:
    """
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
