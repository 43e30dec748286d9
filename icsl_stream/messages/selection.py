"""The settings' say in how features are read: which are left out, and which are categories."""

from icsl_stream.messages.features import FeatureReader
from icsl_stream.settings.places import place_of
from icsl_stream.settings.topics import TopicSettings


def feature_reader(settings: TopicSettings) -> FeatureReader:
    """
    >>> reader = feature_reader(TopicSettings(events={"ignore": "card", "categories": "*_code"}))
    >>> reader.read({"card": {"number": 4111}, "sum": "12.5", "zip_code": 4011, "land_code": "NA"})
    {'sum': 12.5, 'zip_code': '#4011', 'land_code': 'NA'}
    """
    events = settings.events
    return FeatureReader(ignored_fields(settings), events.categories, events.decimal)


def ignored_fields(settings: TopicSettings) -> set[str]:
    """With those that hold the stream, id, time or label, in the record or among its features."""
    events = settings.events
    others = map(place_of, filter(None, [events.id, events.time, settings.labels.label]))
    places = [settings.stream_places[0], *others] if events.topic else []
    roles = [place.name for place in places if place.kind == "field"]
    return {*events.ignore, *roles, *(name.removeprefix(f"{events.features}.") for name in roles)}
