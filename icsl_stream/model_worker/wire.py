"""The messages between a worker and a model worker: MessagePack over HTTP."""

from typing import Annotated

import numpy as np
from msgspec import Meta, Struct

from icsl_stream.errors import ModelUnavailableError
from icsl_stream.model_worker.deltas import ContextDelta
from icsl_stream.models.networks.backend import PredictReply

PREDICT_PATH = "/v2/predict"
FORGET_PATH = "/v2/forget"
HEALTH_PATH = "/health"
METRICS_PATH = "/metrics"
CONTENT_TYPE = "application/msgpack"
# The limits of one request, which bound the server's RAM. A client splits a larger one.
MAX_REQUEST_BYTES = 256 << 20
MAX_STREAMS = 256  # in a request
MAX_QUERIES = 4096  # for a stream

StreamName = Annotated[str, Meta(max_length=1000)]


class Item(Struct):
    """One stream's question: the rows to predict, and the context to predict them from."""

    stream: StreamName
    version: bytes  # of the context to answer from
    x: np.ndarray  # the rows to predict, [queries, columns]
    change: ContextDelta | None = None  # what makes that version, unless the model worker holds it
    fresh: ContextDelta | None = None  # the rows learned since, for a network that appends them
    visible: np.ndarray | None = None  # for each query, how many of those it may see


class Request(Struct):
    """The body of a request for predictions, with at most one item for each stream."""

    network: Annotated[str, Meta(max_length=200)]
    items: Annotated[list[Item], Meta(max_length=MAX_STREAMS)]


class Forget(Struct):
    """The body of a request to drop all that is cached of some streams."""

    streams: Annotated[list[StreamName], Meta(max_length=MAX_STREAMS)]


class Outcome(Struct):
    """The answer to one item. The body of a response is a list of these."""

    probabilities: np.ndarray | None = None
    failure: str = ""
    lacks_context: bool = False  # if so, the client asks again with the whole context

    @classmethod
    def of(cls, reply: PredictReply) -> "Outcome":
        return cls(failure=str(reply)) if isinstance(reply, ModelUnavailableError) else cls(reply)

    def reply(self) -> PredictReply:
        if self.probabilities is None:
            return ModelUnavailableError(self.failure)
        return self.probabilities
