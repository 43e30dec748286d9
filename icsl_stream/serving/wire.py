"""The messages between a worker and the model worker: MessagePack over HTTP."""

import numpy as np
from msgspec import Struct

from icsl_stream.models.tabpfn.table import Table

PREDICT_PATH = "/v1/predict"
HEALTH_PATH = "/health"
MAX_REQUEST_BYTES = 256 << 20


class Request(Struct):
    """Answered with an array of probabilities, or with status 409 if the table is needed."""

    stream: str
    digest: bytes
    queries: np.ndarray
    table: Table | None = None
