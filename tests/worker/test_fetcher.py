import random
from contextlib import closing

import pytest

from icsl_stream.settings import Settings
from icsl_stream.worker.fetcher import Fetcher


def test_a_full_partition_is_held_back_and_then_goes_on_where_it_was(deployment, brokers):
    count = 3000
    chance = random.Random(0)
    deployment.create(partitions=1).send([("features", chance.randbytes(10_000))] * count)
    partition = deployment.topic("features"), 0
    offsets = []
    fetches = 0
    with closing(Fetcher(Settings(brokers=brokers), {partition: 0}, pytest.fail)) as fetcher:
        while len(offsets) < count:
            if fetched := fetcher.fetch({partition: 0}, wait_s=0.05):
                offsets += [source.offset for source in fetched[0].sources]
                fetches += 1
                for load in (1, 0.9, 0.6):
                    assert fetcher.fetch({partition: load}, wait_s=0.05) == []
    assert offsets == list(range(count))
    assert fetches > 1
