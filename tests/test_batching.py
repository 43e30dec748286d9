import pytest

from icsl_stream.batching import MAX_WAITING, run_batched, wait_for


class Doubling:
    def __init__(self):
        self.batches = []

    def answer(self, questions):
        self.batches.append(len(questions))
        return [2 * question for question in questions]


def test_nested_jobs_share_bounded_batches_and_each_gets_its_own_replies():
    backend = Doubling()
    replies = {}

    def stream(number):
        replies[number] = [
            wait_for([(backend.answer, number + turn)])[0] for turn in range(number % 3)
        ]

    run_batched(lambda first: run_batched(stream, range(first, first + 10)), range(0, 500, 10))
    assert replies == {n: [2 * (n + turn) for turn in range(n % 3)] for n in range(500)}
    assert MAX_WAITING <= max(backend.batches) < MAX_WAITING + 10


def test_a_jobs_error_reaches_the_caller():
    backend = Doubling()
    with pytest.raises(ZeroDivisionError):
        run_batched(lambda number: 1 / wait_for([(backend.answer, number)])[0], [3, 0, 1])
