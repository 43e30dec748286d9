"""Asks the model worker."""

import time
from http import HTTPStatus

import numpy as np
import urllib3

from icsl_stream.errors import ModelUnavailableError
from icsl_stream.messages.binary import pack, unpack
from icsl_stream.models.tabpfn.table import Table
from icsl_stream.serving.wire import PREDICT_PATH, Request
from icsl_stream.settings import Settings

CONNECT_TIMEOUT_S = 3
SHORTEST_REST_S = 2


class ModelClient:
    """After a failure it rests for as long as that took, so a hung worker cannot stall all work."""

    def __init__(self, settings: Settings) -> None:
        url = settings.model_url
        self._url = str(url).rstrip("/") + PREDICT_PATH
        self._address = f"{url.host}:{url.port}"
        self._pool = urllib3.PoolManager(
            timeout=urllib3.Timeout(
                connect=CONNECT_TIMEOUT_S, read=settings.model_timeout.total_seconds()
            ),
            retries=False,
        )
        self._resting_until, self._failure = 0.0, ""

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
        if started >= self._resting_until:
            try:
                return self._pool.request("POST", self._url, body=pack(request))
            except urllib3.exceptions.HTTPError as error:
                now = time.monotonic()
                self._resting_until = now + max(SHORTEST_REST_S, now - started)
                self._failure = (
                    f"no model worker answers at {self._address} ({type(error).__name__})"
                )
        raise ModelUnavailableError(self._failure)
