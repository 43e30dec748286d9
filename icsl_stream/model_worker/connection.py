"""The HTTP connection from a worker to one model worker."""

import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from http import HTTPStatus

import urllib3
from pydantic import HttpUrl
from urllib3.exceptions import HTTPError, SSLError

from icsl_stream.errors import ModelUnavailableError
from icsl_stream.messages.binary import pack
from icsl_stream.model_worker.access import client_tls
from icsl_stream.model_worker.wire import (
    CONTENT_TYPE,
    FORGET_PATH,
    HEALTH_PATH,
    PREDICT_PATH,
    Forget,
)
from icsl_stream.settings import Settings

CONNECT_TIMEOUT_S = 3
CHECK_EVERY_S = 1  # a request that takes longer is accompanied by health checks
HEALTH_TIMEOUT_S = 4
FORGET_TIMEOUT_S = 2  # short, since the worker waits for the first try
MIN_BACKOFF_S = 2  # so that a model worker which is down is not tried for every batch


class Connection:
    """Sends requests to one model worker, and stops trying for a while when it fails.

    All of the worker's streams wait during a request. So while one is slow, health checks tell a
    busy model worker from one that hangs.

    After a failure, the connection backs off for as long as the failure took. A model worker that
    hung is not asked again until it has answered a health check in the background.
    """

    def __init__(self, url: HttpUrl, settings: Settings) -> None:
        self.address = f"{url.host}:{url.port}"
        self._url = str(url).rstrip("/")
        token = settings.model_token
        self._pool = urllib3.PoolManager(
            headers={"Content-Type": CONTENT_TYPE}
            | ({"Authorization": f"Bearer {token.get_secret_value()}"} if token else {}),
            timeout=urllib3.Timeout(
                connect=CONNECT_TIMEOUT_S, read=settings.model_timeout.total_seconds()
            ),
            retries=False,
            maxsize=4,
            ssl_context=client_tls(settings) if url.scheme == "https" else None,
        )
        self._threads = ThreadPoolExecutor(4)
        self._backoff_until = 0.0
        self._failure = ""
        self._check: Future[None] | None = None

    def post(self, body: bytes) -> bytes:
        """Send a request for predictions, and return the body of the response."""
        started = time.monotonic()
        if started < self._backoff_until or self._still_hangs():
            raise ModelUnavailableError(self._failure)
        try:
            response = self._post_with_health_checks(body)
        except HTTPError as error:
            self._failure = self._no_answer_text(error)
            if time.monotonic() - started > CHECK_EVERY_S:
                self._check = self._threads.submit(self._check_health)
        else:
            if response.status == HTTPStatus.OK:
                return response.data
            self._failure = self._refusal_text(response)
        now = time.monotonic()
        self._backoff_until = now + max(MIN_BACKOFF_S, now - started)
        raise ModelUnavailableError(self._failure)

    def forget(self, streams: list[str]) -> None:
        """Have it drop these streams. This neither heeds nor starts a back-off."""
        url = self._url + FORGET_PATH
        timeout = urllib3.Timeout(FORGET_TIMEOUT_S)
        try:
            response = self._pool.request("POST", url, pack(Forget(streams)), timeout=timeout)
        except HTTPError as error:
            raise ModelUnavailableError(self._no_answer_text(error)) from None
        if response.status != HTTPStatus.OK:
            raise ModelUnavailableError(self._refusal_text(response))

    def _no_answer_text(self, error: HTTPError) -> str:
        cause = error if isinstance(error, SSLError) else type(error).__name__
        return f"no model worker answers at {self.address} ({cause})"

    def _refusal_text(self, response: urllib3.BaseHTTPResponse) -> str:
        cause = response.data[:300].decode(errors="replace")
        return f"the model worker at {self.address} answered {response.status}: {cause}"

    def _post_with_health_checks(self, body: bytes) -> urllib3.BaseHTTPResponse:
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
