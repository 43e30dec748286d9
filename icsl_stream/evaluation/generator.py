"""A synthetic stream of card payments with abrupt concept drift, for the demo and for tests."""

from collections.abc import Iterator
from random import Random

import numpy as np

from icsl_stream.evaluation.samples import Sample

COUNTRIES = ("PT", "DE", "FR", "BR", "JP", "US")
CONCEPT_ROWS = 6000  # the rows from one drift to the next
FAULTY_ROWS = range(9000, 10_000)  # where the demo's producer sends the wrong unit
CARDS, TERMINALS, COMPROMISED = 2000, 120, 6
COMPROMISE_ROWS = 1000  # after so many, one terminal is cleaned and another is compromised


def drifting_payments(seed: int = 0) -> Iterator[Sample]:
    """Yields payments without end, 30% of them frauds.

    Fraud follows a noisy linear rule, which is drawn anew every `CONCEPT_ROWS` rows.
    """
    random = np.random.default_rng(seed)
    while True:
        weights = random.normal(size=4)
        risk = random.normal(scale=0.7, size=len(COUNTRIES))
        z = random.normal(size=(CONCEPT_ROWS, 4))
        countries = random.integers(len(COUNTRIES), size=CONCEPT_ROWS)
        score = z @ weights + risk[countries] + random.normal(scale=0.15, size=CONCEPT_ROWS)
        frauds = score > np.quantile(score, 0.7)
        for (amount, hour, distance, age), country, fraud in zip(
            z.tolist(), countries, frauds, strict=True
        ):
            features: dict[str, float | str] = {
                "amount": round(40 * 1.6**amount, 2),
                "hour": round(min(23.9, max(0.0, 13 + 3.5 * hour)), 1),
                "km_from_home": round(12 * 1.5**distance, 1),
                "card_age_days": float(round(max(0, 900 + 250 * age))),
                "country": COUNTRIES[country],
            }
            yield Sample(features, "fraud" if fraud else "genuine")


def demo_payments() -> Iterator[Sample]:
    """The drifting payments, with cards and terminals.

    At any time a few terminals are compromised, and all of their payments are fraud. For a while,
    the producer sends metres for kilometres.
    """
    random = Random(0)
    for row, (features, label, *_) in enumerate(drifting_payments()):
        terminal = random.randrange(TERMINALS)
        features["card"] = f"card-{random.randrange(CARDS)}"
        features["terminal"] = f"terminal-{terminal}"
        if row in FAULTY_ROWS:
            features["km_from_home"] = 1000 * float(features["km_from_home"])
        is_compromised = (terminal - row // COMPROMISE_ROWS) % TERMINALS < COMPROMISED
        yield Sample(features, "fraud" if is_compromised else label)
