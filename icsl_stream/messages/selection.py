"""Which of an event's fields are features, and which of those are categories."""

from icsl_stream.messages.features import Features
from icsl_stream.messages.names import name_matcher
from icsl_stream.settings.places import place_of
from icsl_stream.settings.topics import TopicSettings


class Selection:
    """Applies the settings to flat features, from Kafka or a file. Twice is as once.

    >>> select = Selection(TopicSettings(events={"ignore": "card", "categories": "*_code"}))
    >>> select({"card.number": 4111.0, "amount": 12.5, "zip_code": 4011.0, "area_code": "N1"})
    {'amount': 12.5, 'zip_code': '#4011', 'area_code': 'N1'}
    """

    def __init__(self, settings: TopicSettings) -> None:
        events, ignored = settings.events, ignored_fields(settings)
        self._is_empty = not ignored and not events.categories
        self._is_ignored = name_matcher(ignored)
        self._is_named = name_matcher([*ignored, *events.categories])

    def __bool__(self) -> bool:
        return not self._is_empty

    def __call__(self, features: Features) -> Features:
        """Changes them in place."""
        for name in list(filter(self._is_named, features)):
            if self._is_ignored(name):
                del features[name]
            elif not isinstance(value := features[name], str):
                # Marked, or the text would be read as a number again.
                features[name] = f"#{value + 0.0}".removesuffix(".0")
        return features


def ignored_fields(settings: TopicSettings) -> set[str]:
    """With those that hold the stream, id, time or label, in the record or among its features."""
    events = settings.events
    others = map(place_of, filter(None, [events.id, events.time, settings.labels.label]))
    places = [settings.stream_places[0], *others] if events.topic else []
    roles = [place.name for place in places if place.kind == "field"]
    return {*events.ignore, *roles, *(name.removeprefix(f"{events.features}.") for name in roles)}
