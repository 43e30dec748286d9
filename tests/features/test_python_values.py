from collections import Counter
from datetime import date
from decimal import Decimal
from types import MappingProxyType

import numpy as np
import pytest
from river import compose, feature_extraction, preprocessing, stats

from icsl_stream.errors import BadRecordError
from icsl_stream.features.python_values import read_features
from icsl_stream.messages.binary import pack


@pytest.mark.parametrize(
    ("x", "features"),
    [
        ({}, {}),
        ({"a": np.float32(0.5), "b": True, "c": Decimal("1.5")}, {"a": 0.5, "b": 1, "c": 1.5}),
        (Counter(["a", "a", ("a", "b")]), {"a": 2, "('a', 'b')": 1}),
        ({np.str_("a"): 1, np.int64(3): 2}, {"a": 1, "3": 2}),
        ({(np.str_("a"), np.int8(1)): 1}, {"('a', 1)": 1}),
        ({True: 1, None: 2, date(2024, 1, 31): 3}, {"true": 1, "null": 2, "2024-01-31": 3}),
        ({frozenset("ba"): 1, b"raw": 2}, {"['a', 'b']": 1, "raw": 2}),
        (MappingProxyType({"a": MappingProxyType({(1, 2): "x"})}), {"a.(1, 2)": "x"}),
        ({"large": 10**20, "huge": 10**5000, "word": "x"}, {"large": 1e20, "word": "x"}),
    ],
    ids=range(9),
)
def test_python_keys_and_values_become_features_that_can_be_stored(x, features):
    found = read_features(x)
    assert found == features
    assert {type(value) for value in found.values()} <= {int, float, str}
    assert pack(found)


def test_bad_features_are_refused_with_their_cause():
    cycle = {}
    cycle[1] = cycle
    for x, cause in [
        ([1], "must be a dict"),
        ({1: 1, "1": 2}, "same name"),
        ({"a" * 300: 1}, "feature name"),
        ({"\ud800": 1}, "cannot be used"),
        (cycle, "cannot be used"),
    ]:
        with pytest.raises(BadRecordError, match=cause):
            read_features(x)


@pytest.mark.parametrize(
    "extractor",
    [
        feature_extraction.BagOfWords(on="note", ngram_range=(1, 3)),
        feature_extraction.TFIDF(on="note", ngram_range=(2, 2)),
        feature_extraction.Agg(on="amount", by="note", how=stats.Mean()),
        compose.Select("amount") | feature_extraction.RBFSampler(n_components=3, seed=0),
        compose.Select("amount") | feature_extraction.PolynomialExtender(),
        compose.Select("note") | preprocessing.FeatureHasher(seed=0),
        compose.Select("note") | preprocessing.OneHotEncoder(),
    ],
    ids=range(7),
)
def test_nothing_that_a_river_extractor_gives_is_lost(extractor):
    event = {"note": "please refund my order", "amount": 2.5}
    extractor.learn_one(event)
    x = extractor.transform_one(event)
    assert x
    assert list(read_features(x).values()) == list(x.values())
