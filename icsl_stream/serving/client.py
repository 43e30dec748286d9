"""Asks the model worker."""

import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from http import HTTPStatus

import numpy as np
import urllib3
from urllib3.exceptions import HTTPError

from icsl_stream.errors import ModelUnavailableError
from icsl_stream.messages.binary import pack, unpack
from icsl_stream.models.tabpfn.table import Table
from icsl_stream.serving.wire import HEALTH_PATH, PREDICT_PATH, Request
from icsl_stream.settings import Settings

CONNECT_TIMEOUT_S = 3
CHECK_EVERY_S = 1
HEALTH_TIMEOUT_S = 4
SHORTEST_REST_S = 2


class ModelClient:
    """All streams wait while it does, so it asks a slow worker whether it is still alive.

    After a failure it rests for as long as that took. A worker that hung is not asked again
    until a health check in the background has been answered.
    """

    def __init__(self, settings: Settings) -> None:
        url = settings.model_url
        self._url = str(url).rstrip("/")
        self._address = f"{url.host}:{url.port}"
        self._pool = urllib3.PoolManager(
            timeout=urllib3.Timeout(
                connect=CONNECT_TIMEOUT_S, read=settings.model_timeout.total_seconds()
            ),
            retries=False,
            maxsize=4,
        )
        self._threads = ThreadPoolExecutor(4)
        self._resting_until, self._failure = 0.0, ""
        self._check: Future[None] | None = None

    def predict(self, stream: str, digest: bytes, table: Table, queries: np.ndarray) -> np.ndarray:
        response = self._post(Request(stream, digest, queries))
        if response.status == HTTPStatus.CONFLICT:
            response = self._post(Request(stream, digest, queries, table))
        if response.status != HTTPStatus.OK:
            cause = response.data[:300].decode(errors="replace")
            raise ModelUnavailableError(f"the model worker answered {response.status}: {cause}")
        try:
            return unpack(response.data, np.ndarray).reshape(len(queries), table.y.max() + 1)
        except ValueError:
            raise ModelUnavailableError(f"{self._address} is not a model worker") from None

    def _post(self, request: Request) -> urllib3.BaseHTTPResponse:
        started = time.monotonic()
        if started >= self._resting_until and not self._still_hangs():
            try:
                return self._watched_post(pack(request))
            except HTTPError as error:
                now = time.monotonic()
                self._resting_until = now + max(SHORTEST_REST_S, now - started)
                self._failure = (
                    f"no model worker answers at {self._address} ({type(error).__name__})"
                )
                if now - started > CHECK_EVERY_S:
                    self._check = self._threads.submit(self._check_health)
        raise ModelUnavailableError(self._failure)

    def _watched_post(self, body: bytes) -> urllib3.BaseHTTPResponse:
        answer = self._threads.submit(self._pool.request, "POST", self._url + PREDICT_PATH, body)
        while not wait([answer], CHECK_EVERY_S).done:
            self._check_health()
        return answer.result()

    def _still_hangs(self) -> bool:
        if self._check and self._check.done():
            failed = self._check.exception()
            self._check = self._threads.submit(self._check_health) if failed else None
        return self._check is not None

    def _check_health(self) -> None:
        self._pool.request("GET", self._url + HEALTH_PATH, timeout=HEALTH_TIMEOUT_S)
