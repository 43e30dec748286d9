import asyncio
import random
from contextlib import suppress

from icsl_stream.service.fetcher import Fetcher
from icsl_stream.settings import Settings


class EnoughError(Exception):
    pass


def test_a_full_partition_is_held_back_and_then_goes_on_where_it_was(deployment, brokers):
    count, chance = 3000, random.Random(0)
    deployment.create(partitions=1).send([("features", chance.randbytes(10_000))] * count)
    partition = deployment.topic("features"), 0
    offsets, held, polls_while_full = [], [], []

    def loads():
        """Each fetch fills the reader, which then needs three polls to make room."""
        polls_while_full.append(bool(held))
        return {partition: held.pop() if held else 0}

    async def deliver(fetched):
        assert not polls_while_full[-1]
        offsets.extend(source.offset for each in fetched for source in each.sources)
        held.extend([0.6, 0.9, 1])
        if len(offsets) >= count:
            raise EnoughError

    with suppress(EnoughError):
        asyncio.run(Fetcher(Settings(brokers=brokers), {partition: 0}).run(loads, deliver))
    assert offsets == list(range(count))
    assert sum(polls_while_full) >= 3
