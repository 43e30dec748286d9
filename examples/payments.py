"""Writes two files of made-up card payments, for docs/start/tutorial.md."""

import csv
from datetime import datetime, timedelta
from math import exp, log
from pathlib import Path
from random import Random

RISKS = {"PT": 0.0, "DE": -0.3, "FR": 0.0, "BR": 1.2, "US": 0.6}
START = datetime(2026, 1, 1)
CARDS, TERMINALS = 500, 40
WEEK_PAYMENTS = 1008  # at one in ten minutes


def payment(number: int, random: Random, unit: int = 1) -> dict[str, object]:
    amount, distance = random.lognormvariate(3.5, 0.8), random.lognormvariate(2.3, 1)
    country, is_online = random.choice(list(RISKS)), random.random() < 0.4
    risk = 2 * log(amount) + 1.5 * log(distance) + RISKS[country] + 1.5 * is_online - 16.5
    card, terminal = random.randrange(CARDS), random.randrange(TERMINALS)
    # At any time two terminals are compromised, each for two weeks.
    risk += 8 * ((terminal - number // WEEK_PAYMENTS) % TERMINALS < 2)
    return {
        "id": f"t-{number}",
        "time": START + timedelta(minutes=10 * number),
        "card": f"card-{card}",
        "terminal": f"terminal-{terminal}",
        "amount": round(unit * amount, 2),
        "km_from_home": round(distance, 1),
        "country": country,
        "online": is_online,
        "outcome": "fraud" if random.random() < 1 / (1 + exp(-risk)) else "genuine",
    }


def write(name: str, rows: list[dict[str, object]]) -> None:
    with Path(name).open("x", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


if __name__ == "__main__":
    random = Random(0)
    write("history.csv", [payment(number, random) for number in range(8000)])
    # Part of the way through, a producer starts to send cents.
    write("live.csv", [payment(n, random, 1 if n < 11_000 else 100) for n in range(8000, 12_000)])
