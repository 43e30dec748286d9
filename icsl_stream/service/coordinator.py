"""Retries questions about a consumer group while its coordinator moves or loads.

A coordinator refuses questions at such times, as after a broker's start. librdkafka then
sometimes loses the question, which stays unanswered for as long as its timeout allows.
"""

from collections.abc import Callable
from time import monotonic, sleep
from typing import TypeVar

from confluent_kafka import KafkaError, KafkaException

T = TypeVar("T")

PAUSE_S = 0.2
FIRST_TIMEOUT_S = 2.0  # short, so that a lost question is soon asked again
_PASSING = (
    KafkaError.NOT_COORDINATOR,
    KafkaError.COORDINATOR_LOAD_IN_PROGRESS,
    KafkaError.COORDINATOR_NOT_AVAILABLE,
    KafkaError._WAIT_COORD,
)
_UNANSWERED = (KafkaError._TIMED_OUT, KafkaError._TIMED_OUT_QUEUE)


def patiently(ask: Callable[[float], T], patience_s: float) -> T:
    """`ask` is given a timeout. That doubles whenever it runs out, in case the broker is slow."""
    deadline, timeout_s = monotonic() + patience_s, FIRST_TIMEOUT_S
    while True:
        try:
            return ask(timeout_s)
        except KafkaException as error:
            code = error.args[0].code()
            if code not in (*_PASSING, *_UNANSWERED) or monotonic() > deadline:
                raise
            if code in _UNANSWERED:
                timeout_s *= 2
        sleep(PAUSE_S)
