"""The expected features are those that the first release read from these records."""

import pytest

from icsl_stream.messages.codecs import Codecs
from icsl_stream.messages.released import released_features
from icsl_stream.settings import checked_settings
from tests.messages.test_mapping import read

SENT = {
    "amount": "$1,200.50",
    "fee": " 2.5",
    "card": {"number": 4111, "on": True, "tags": ["Red", "n/a"]},
    "codes": {"land": "NA", "lot": "12E3", "long": 1800000000000000001, "zip": "04011"},
}
RELEASED = {
    "amount": "$1,200.50",
    "fee": 2.5,
    "card.on": 1.0,
    "card.tags.0": "Red",
    "codes.lot": "#12000",
    "codes.long": "#1.8e+18",
    "codes.zip": "#4011",
}


@pytest.mark.parametrize(
    ("topic", "places", "value"),
    [
        ("icsl.features", {}, {"id": 1, "features": SENT}),
        ("txns", {}, {"id": 1} | SENT),
        ("txns", {"id": "after.id", "features": "after"}, {"after": {"id": 1} | SENT}),
    ],
)
def test_an_event_can_be_read_as_the_first_release_read_it(topic, places, value):
    events = {"topic": "txns", "ignore": "card.number", "categories": "codes"} | places
    settings = checked_settings({"events": events})
    assert released_features(read(Codecs(settings), topic, value), settings) == RELEASED
