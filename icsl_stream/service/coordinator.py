"""A group's coordinator refuses questions while it moves or loads, as after a broker's start."""

from collections.abc import Callable
from time import monotonic, sleep
from typing import TypeVar

from confluent_kafka import KafkaError, KafkaException

T = TypeVar("T")

PAUSE_S = 0.2
_PASSING = (
    KafkaError.NOT_COORDINATOR,
    KafkaError.COORDINATOR_LOAD_IN_PROGRESS,
    KafkaError.COORDINATOR_NOT_AVAILABLE,
    KafkaError._WAIT_COORD,
)


def patiently(ask: Callable[[], T], patience_s: float) -> T:
    deadline = monotonic() + patience_s
    while True:
        try:
            return ask()
        except KafkaException as error:
            if error.args[0].code() not in _PASSING or monotonic() > deadline:
                raise
        sleep(PAUSE_S)
