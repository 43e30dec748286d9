import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.driver import prequential
from tests.support.algorithm_1 import NaiveMemory
from tests.support.networks import Shares, driver_of


class Recording(Shares):
    def __init__(self):
        self.contexts = {}

    def predict(self, fitted, queries):
        ((table, _),), (rows,) = fitted, queries
        for query in rows[:, 0]:
            self.contexts[query] = list(zip(table.x[:, 0].tolist(), table.y.tolist(), strict=True))
        return super().predict(fitted, queries)


@settings(max_examples=4)
@given(st.integers(0, 1000), st.integers(2, 6), st.integers(1, 2600))
def test_every_prediction_has_the_context_of_algorithm_1(seed, classes, restart_at):
    random = np.random.default_rng(seed)
    later = random.choice(classes, 1300 - classes, p=random.dirichlet(np.ones(classes)))
    labels = [*range(classes), *later.tolist()]
    records = prequential([{"row": row} for row in range(1300)], labels)
    network = Recording()
    driver = driver_of(network, memory="paper")
    driver.run(*records[:restart_at])
    driver.restart(model="tabpfn", memory="paper")
    driver.run(*records[restart_at:])

    naive = NaiveMemory(750, 250)
    for row, y in enumerate(labels):
        assert driver.predictions[row].status == ("ok" if row >= 100 else "warming_up")
        assert row < 2 or network.contexts[row] == naive.context()
        naive.add(row, y)
