"""A worker's client of the model workers: it picks one for each stream, and has them forget."""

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
from icsl_stream.model_worker.connection import Link
from icsl_stream.model_worker.deltas import ContextDelta
from icsl_stream.model_worker.wire import MAX_REQUEST_BYTES, MAX_STREAMS, Item, Outcome, Request
from icsl_stream.models.factory import ModelFactory, model_factory
from icsl_stream.models.networks.backend import Question, Reply, Sheet
from icsl_stream.settings import Settings

RETRY_S = 2

log = logging.getLogger("icsl")


class Forgetting:
    """A thread tries until it succeeds. A request that comes late only costs the stream a fit."""

    def __init__(self, link: Link) -> None:
        self._link, self._changed = link, Condition()
        self._owed: set[str] = set()
        self._is_sending = self._is_failing = False

    def add(self, stream: str) -> None:
        with self._changed:
            self._owed.add(stream)
            if not self._is_sending:
                self._is_sending = True
                Thread(target=self._send_all, daemon=True).start()

    def wait(self) -> None:
        """Until all is forgotten, or a try has failed. So an outage holds up one caller."""
        with self._changed:
            self._changed.wait_for(lambda: self._is_failing or not self._is_sending)

    def _send_all(self) -> None:
        while streams := self._take():
            try:
                self._link.forget(streams)
                self._is_failing = False
            except ModelUnavailableError as error:
                if not self._is_failing:
                    log.warning("A model worker has yet to forget erased rows: %s", error)
                with self._changed:
                    self._owed.update(streams)
                    self._is_failing = True
                    self._changed.notify_all()
                time.sleep(RETRY_S)

    def _take(self) -> list[str]:
        with self._changed:
            self._is_sending = bool(self._owed)
            self._changed.notify_all()
            return [self._owed.pop() for _ in range(min(len(self._owed), MAX_STREAMS))]


def remote_models(settings: Settings) -> ModelFactory:
    """Models whose networks run in model workers."""
    wanted = {(own.network, own.model_url) for own in settings.of_all_streams() if own.uses_network}
    clients = {(network, urls): ModelClient(network, urls, settings) for network, urls in wanted}
    return model_factory(lambda own: clients[own.network, own.model_url], settings.gate_file)


class ModelClient:
    """A stream ranks the model workers by a hash of its name and their address, and asks the
    first that answers. So when one comes or goes, no other's streams move."""

    def __init__(self, network: str, urls: Sequence[HttpUrl], settings: Settings) -> None:
        self._network = network
        self._links = [Link(url, settings) for url in urls]
        self._forgettings = [Forgetting(link) for link in self._links]
        self._threads = ThreadPoolExecutor(len(urls))

    def answer(self, questions: Sequence[Question]) -> list[Reply]:
        replies: dict[Question, Reply] = {}
        links, left = set(self._links), list(questions)
        while links and left:
            shares = defaultdict(list)
            for question in left:
                shares[max(links, key=lambda link: _rank(link, question.stream))].append(question)
            asked = {link: self._threads.submit(self._ask, link, shares[link]) for link in shares}
            left = []
            for link, own in shares.items():
                try:
                    replies |= zip(own, asked[link].result(), strict=True)
                except ModelUnavailableError as error:
                    replies |= {question: ModelUnavailableError(str(error)) for question in own}
                    links.remove(link)
                    left += own
        return [replies[question] for question in questions]

    def forget(self, stream: str) -> None:
        """Any of them may have stood in for the stream's own."""
        for each in self._forgettings:
            each.add(stream)
        for each in self._forgettings:
            each.wait()

    def _ask(self, link: Link, questions: list[Question]) -> list[Reply]:
        outcomes = dict(zip(questions, self._post(link, list(map(_item, questions))), strict=True))
        if lost := [question for question in questions if outcomes[question].lacks_context]:
            outcomes |= zip(lost, self._post(link, list(map(_whole_item, lost))), strict=True)
        return [outcome.reply() for outcome in outcomes.values()]

    def _post(self, link: Link, items: list[Item]) -> list[Outcome]:
        body = pack(Request(self._network, items))
        if len(items) > MAX_STREAMS or len(body) > MAX_REQUEST_BYTES:
            if not (half := len(items) // 2):
                return [Outcome(failure=f"its context is larger than {MAX_REQUEST_BYTES >> 20} MB")]
            del body
            return self._post(link, items[:half]) + self._post(link, items[half:])
        try:
            if len(outcomes := unpack(link.post(body), list[Outcome])) == len(items):
                return outcomes
        except ValueError:
            pass
        raise ModelUnavailableError(f"{link.address} is not a model worker")


def _item(question: Question) -> Item:
    """With no earlier version, the model worker may still hold this one from before a restart."""
    sheet, earlier = question.sheet, question.earlier
    change = ContextDelta.between(earlier, sheet) if earlier and earlier is not sheet else None
    return _item_with(question, change, question.fresh.earlier if question.fresh else None)


def _whole_item(question: Question) -> Item:
    return _item_with(question, ContextDelta.between(None, question.sheet), None)


def _item_with(question: Question, change: ContextDelta | None, held_fresh: Sheet | None) -> Item:
    item = Item(question.stream, question.sheet.version, question.x, change)
    if fresh := question.fresh:
        item.fresh, item.visible = ContextDelta.between(held_fresh, fresh.rows), fresh.visible
    return item


def _rank(link: Link, stream: str) -> bytes:
    return blake2b(f"{link.address} {stream}".encode(), digest_size=8).digest()
