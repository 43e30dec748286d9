import gc
import tracemalloc

import numpy as np
import pytest

from harness.driver import Driver, event, prequential


@pytest.mark.parametrize(("labels", "features"), [(3, 8), (100, 8), (100, 200), (1500, 30)])
def test_a_stream_takes_no_more_ram_than_the_cache_counts(labels, features):
    x = np.random.default_rng(0).normal(size=(labels, features)).round(3).tolist()
    rows, classes = [dict(enumerate(row)) for row in x], [row[0] > 0 for row in x]
    driver = Driver()
    tracemalloc.start()
    driver.run(*prequential(rows, classes), event("next", rows[0]))
    gc.collect()
    held = tracemalloc.get_traced_memory()[0]
    counted = driver.engine.cache.take("default").size_bytes()
    gc.collect()
    freed = held - tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert counted / 3 < freed <= counted
