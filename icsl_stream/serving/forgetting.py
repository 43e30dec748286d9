"""Sees to it that one model worker forgets streams, however long it is out of reach."""

import logging
import time
from threading import Condition, Thread

from icsl_stream.errors import ModelUnavailableError
from icsl_stream.serving.link import Link
from icsl_stream.serving.wire import MAX_STREAMS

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
