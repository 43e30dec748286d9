"""A worker's client of the model workers, which spreads streams over them and fails over."""

import logging
import time
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from hashlib import blake2b
from threading import Condition, Thread

from pydantic import HttpUrl

from icsl_stream.errors import ModelUnavailableError
from icsl_stream.messages.binary import pack, unpack
from icsl_stream.model_worker.connection import Connection
from icsl_stream.model_worker.deltas import ContextDelta
from icsl_stream.model_worker.wire import MAX_REQUEST_BYTES, MAX_STREAMS, Item, Outcome, Request
from icsl_stream.models.factory import ModelFactory, model_factory
from icsl_stream.models.networks.backend import ContextSnapshot, PredictReply, PredictRequest
from icsl_stream.settings import Settings

RETRY_S = 2  # between tries to have a model worker forget

log = logging.getLogger("icsl")


class ForgetQueue:
    """The streams whose cached rows one model worker has yet to drop, after an erasure.

    A thread sends the requests until they succeed. One that comes late does no harm: the stream's
    context only has to be fitted again.
    """

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._changed = Condition()
        self._pending: set[str] = set()
        self._is_sending = False
        self._is_failing = False

    def add(self, stream: str) -> None:
        with self._changed:
            self._pending.add(stream)
            if not self._is_sending:
                self._is_sending = True
                Thread(target=self._send_all, daemon=True).start()

    def wait(self) -> None:
        """Wait until all is forgotten or a try has failed. An outage thus delays one caller."""
        with self._changed:
            self._changed.wait_for(lambda: self._is_failing or not self._is_sending)

    def _send_all(self) -> None:
        while streams := self._take():
            try:
                self._connection.forget(streams)
                self._is_failing = False
            except ModelUnavailableError as error:
                if not self._is_failing:
                    log.warning("A model worker has yet to forget erased rows: %s", error)
                with self._changed:
                    self._pending.update(streams)
                    self._is_failing = True
                    self._changed.notify_all()
                time.sleep(RETRY_S)

    def _take(self) -> list[str]:
        with self._changed:
            self._is_sending = bool(self._pending)
            self._changed.notify_all()
            return [self._pending.pop() for _ in range(min(len(self._pending), MAX_STREAMS))]


def remote_models(settings: Settings) -> ModelFactory:
    """A factory of models whose networks run in model workers."""
    wanted = {(own.network, own.model_url) for own in settings.of_all_streams() if own.uses_network}
    clients = {(network, urls): ModelClient(network, urls, settings) for network, urls in wanted}
    return model_factory(lambda own: clients[own.network, own.model_url], settings.gate_file)


class ModelClient:
    """The `Backend` of one network, which sends its questions to a set of model workers.

    Streams are spread by rendezvous hashing: each ranks the model workers by a hash of its name and
    their address, and asks the first that answers. So when one comes or goes, the streams of the
    others stay where their contexts are cached.
    """

    def __init__(self, network: str, urls: Sequence[HttpUrl], settings: Settings) -> None:
        self._network = network
        self._connections = [Connection(url, settings) for url in urls]
        self._forget_queues = [ForgetQueue(connection) for connection in self._connections]
        self._threads = ThreadPoolExecutor(len(urls))

    def answer(self, questions: Sequence[PredictRequest]) -> list[PredictReply]:
        replies: dict[PredictRequest, PredictReply] = {}
        connections = set(self._connections)
        left = list(questions)
        while connections and left:
            shares = defaultdict(list)
            for question in left:
                shares[
                    max(connections, key=lambda connection: _rank(connection, question.stream))
                ].append(question)
            asked = {
                connection: self._threads.submit(self._ask, connection, shares[connection])
                for connection in shares
            }
            left = []
            for connection, own in shares.items():
                try:
                    replies |= zip(own, asked[connection].result(), strict=True)
                except ModelUnavailableError as error:
                    replies |= {question: ModelUnavailableError(str(error)) for question in own}
                    connections.remove(connection)
                    left += own
        return [replies[question] for question in questions]

    def forget(self, stream: str) -> None:
        """Have every model worker drop the stream, since any may have answered for it."""
        for each in self._forget_queues:
            each.add(stream)
        for each in self._forget_queues:
            each.wait()

    def _ask(self, connection: Connection, questions: list[PredictRequest]) -> list[PredictReply]:
        """Ask with deltas first, and again with the whole context where the server lacks it."""
        outcomes = dict(
            zip(questions, self._post(connection, list(map(_item, questions))), strict=True)
        )
        if lost := [question for question in questions if outcomes[question].lacks_context]:
            outcomes |= zip(lost, self._post(connection, list(map(_whole_item, lost))), strict=True)
        return [outcome.reply() for outcome in outcomes.values()]

    def _post(self, connection: Connection, items: list[Item]) -> list[Outcome]:
        """Send the items in one request or, if that would be too large, in halves."""
        body = pack(Request(self._network, items))
        if len(items) > MAX_STREAMS or len(body) > MAX_REQUEST_BYTES:
            if not (half := len(items) // 2):
                return [Outcome(failure=f"its context is larger than {MAX_REQUEST_BYTES >> 20} MB")]
            del body
            return self._post(connection, items[:half]) + self._post(connection, items[half:])
        try:
            if len(outcomes := unpack(connection.post(body), list[Outcome])) == len(items):
                return outcomes
        except ValueError:
            pass
        raise ModelUnavailableError(f"{connection.address} is not a model worker")


def _item(question: PredictRequest) -> Item:
    """The question with only what has changed in its context.

    With no earlier version known, no rows are sent, since the model worker may still hold this
    version from before the worker's restart.
    """
    snapshot = question.snapshot
    earlier = question.earlier
    change = (
        ContextDelta.between(earlier, snapshot) if earlier and earlier is not snapshot else None
    )
    return _item_from_deltas(question, change, question.fresh.earlier if question.fresh else None)


def _whole_item(question: PredictRequest) -> Item:
    return _item_from_deltas(question, ContextDelta.between(None, question.snapshot), None)


def _item_from_deltas(
    question: PredictRequest, change: ContextDelta | None, held_fresh: ContextSnapshot | None
) -> Item:
    item = Item(question.stream, question.snapshot.version, question.x, change)
    if fresh := question.fresh:
        item.fresh = ContextDelta.between(held_fresh, fresh.rows)
        item.visible = fresh.visible
    return item


def _rank(connection: Connection, stream: str) -> bytes:
    return blake2b(f"{connection.address} {stream}".encode(), digest_size=8).digest()
