import asyncio

from icsl_stream.model_worker.batcher import Batcher
from icsl_stream.models.networks.runner import LARGEST_BATCH


def batches_of(requests, wait_s, abandoned=None):
    batches = []

    def answer(questions):
        batches.append(questions)
        return [-question for question in questions]

    async def run():
        batcher = Batcher(answer, wait_s)
        asked = [asyncio.create_task(batcher.ask(questions)) for questions in requests]
        await asyncio.sleep(0)
        if abandoned is not None:
            asked.pop(abandoned).cancel()
        running = asyncio.create_task(batcher.run())
        replies = await asyncio.wait_for(asyncio.gather(*asked), 60)
        running.cancel()
        return replies

    return asyncio.run(run()), batches


def test_requests_share_a_batch_that_starts_at_its_deadline():
    assert batches_of([[1, 2], [3]], 0.01) == ([[-1, -2], [-3]], [[1, 2, 3]])


def test_a_full_batch_does_not_wait():
    _, batches = batches_of([[number] for number in range(2 * LARGEST_BATCH)], 3600)
    assert list(map(len, batches)) == [LARGEST_BATCH] * 2


def test_an_action_between_batches_follows_the_questions_that_wait():
    done = []

    async def run():
        batcher = Batcher(lambda questions: done.append(questions[0]) or questions, 0.001)
        asked = [asyncio.create_task(batcher.ask([n] * LARGEST_BATCH)) for n in range(3)]
        action = asyncio.create_task(batcher.between_batches(lambda: done.append("action")))
        running = asyncio.create_task(batcher.run())
        await asyncio.gather(*asked, action)
        running.cancel()

    asyncio.run(run())
    assert done == [0, 1, 2, "action"]


def test_a_request_whose_client_has_given_up_is_not_run():
    assert batches_of([[1], [2], [3]], 0.01, abandoned=1) == ([[-1], [-3]], [[1, 3]])
