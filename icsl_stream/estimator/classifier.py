"""A River classifier that runs the same pipeline as a worker does."""

import logging
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from os import PathLike, fspath
from pathlib import Path
from typing import Any, NamedTuple, Self

import narwhals.stable.v2 as nw
import numpy as np
from river import base
from river.utils import dataframe

from icsl_stream.constants import DEFAULT_STREAM, LabelValue
from icsl_stream.engine.feature_stage import AS_SPELT
from icsl_stream.engine.join.entry import features_digest
from icsl_stream.engine.pipeline import StreamPipeline
from icsl_stream.engine.state.event_state import EventState
from icsl_stream.engine.state.transaction import MemoryStore, StateTransaction
from icsl_stream.errors import BadRecordError, IcslError
from icsl_stream.estimator import saved
from icsl_stream.estimator.saved import Keyed
from icsl_stream.features.event_time import A_TIME, as_time_ms
from icsl_stream.features.python_values import as_json_values, read_features
from icsl_stream.features.reader import Features
from icsl_stream.messages.inputs import label_of
from icsl_stream.models.factory import local_models
from icsl_stream.output_file import output_file
from icsl_stream.settings import checked_settings

# The labels between discarding the predictions that `learn_one` itself made.
DISCARD_INTERVAL = 1024
# The parameters that a classifier from the first release lacks.
_ADDED_PARAMETERS = {"history": "auto", "keys": None, "long_memory_mb": 32, "time_column": None}


class StreamClassifier(base.MiniBatchClassifier):
    """Classifies a drifting stream from a bounded memory of labelled rows, as the worker does.

    A label may come long after its prediction: `learn_one` finds the prediction by its features,
    among the last `max_waiting`. The feature `time_column`, if one is named, is the event's time.
    The other parameters are the settings of the same names.

    >>> model = StreamClassifier()
    >>> for amount in range(200):
    ...     model.learn_one({"amount": amount % 20, "country": "PT"}, amount % 20 > 9)
    >>> model.predict_one({"amount": 17, "country": "PT"})
    True
    """

    def __init__(
        self,
        model: str = "builtin",
        *,
        blend_with: str = "tabpfn",
        memory: str = "reservoir",
        short_term_rows: int | None = None,
        long_term_rows: int | None = None,
        refresh: int | None = None,
        history: str = "auto",
        keys: Sequence[str] | None = None,
        long_memory_mb: int = 32,
        time_column: str | None = None,
        max_classes: int = 100,
        max_features: int = 2000,
        max_waiting: int = 50_000,
        checkpoint: str | PathLike[str] | None = None,
        device: str = "auto",
    ) -> None:
        self.model = model
        self.blend_with = blend_with
        self.memory = memory
        self.refresh = refresh
        self.short_term_rows = short_term_rows
        self.long_term_rows = long_term_rows
        self.history = history
        self.keys = keys
        self.long_memory_mb = long_memory_mb
        self.time_column = time_column
        self.max_classes = max_classes
        self.max_features = max_features
        self.max_waiting = max_waiting
        self.checkpoint = checkpoint and fspath(checkpoint)
        self.device = device
        self._open({}, [])

    def predict_proba_one(self, x: Mapping[Any, Any], **_: Any) -> dict[Any, float]:
        """The probability of each class. It is empty before the first label."""
        return self._probabilities([x])[0]

    def learn_one(self, x: Mapping[Any, Any], y: Any) -> None:
        label = label_of({"label": as_json_values(y)})
        self._pipeline.classes.check(label)
        self._learn(self._read_again(x, 0), label)

    def predict_proba_many(self, X: Any) -> Any:  # noqa: N803  (River's name)
        """A frame of the same library as `X`, with a column per class."""
        frame = _frame(X)
        rows = [list(row.values()) for row in self._probabilities(frame.rows(named=True))]
        classes = self._pipeline.classes.values
        table = np.array(rows).reshape(len(frame), len(classes))
        return dataframe.to_native_frame(table, like=frame, columns=classes)

    def predict_many(self, X: Any) -> Any:  # noqa: N803
        frame = _frame(X)
        rows = self._probabilities(frame.rows(named=True))
        labels = [max(row, key=row.__getitem__, default=None) for row in rows]
        return dataframe.to_native_series(labels, name=None, like=frame)

    def learn_many(self, X: Any, y: Any) -> None:  # noqa: N803
        """Rows are learned in order, and skipped if their label is missing. A bad row or label
        is refused before any is learned."""
        frame = _frame(X)
        series = nw.from_native(y, series_only=True, pass_through=True)
        labels = as_json_values(series.to_list() if isinstance(series, nw.Series) else list(y))
        is_missing = self._pipeline.classes.is_missing
        if len(labels) != len(frame):
            raise BadRecordError(f"X has {len(frame)} rows, but y has {len(labels)} labels")
        self._pipeline.classes.check_all(
            label_of({"label": y}) for y in labels if not is_missing(y)
        )
        rows = enumerate(zip(frame.iter_rows(named=True), labels, strict=True))
        read = [(self._read_again(x, at), y) for at, (x, y) in rows if not is_missing(y)]
        for event, label in read:
            self._learn(event, label)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the parameters, the memory and the waiting predictions to a file."""
        with output_file(Path(path)) as file:
            file.buffer.write(self.__getstate__())

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read a classifier that `save` wrote. Nothing in the file is run as code."""
        try:
            data = Path(path).read_bytes()
        except OSError as error:
            raise IcslError(f"cannot read {fspath(path)}: {error.strerror}") from None
        model = cls.__new__(cls)
        model.__setstate__(data, fspath(path))
        return model

    def __getstate__(self) -> bytes:
        self._pipeline.save()
        self._store.apply(self._transaction.take_changes())
        return saved.to_bytes(self._get_params(), self._store.entries, list(self._waiting))

    def __setstate__(self, data: bytes, name: str = "the state") -> None:
        state = saved.from_bytes(data, name)
        vars(self).update(_ADDED_PARAMETERS | state.parameters)
        self._open(state.table, state.waiting)

    @property
    def _multiclass(self) -> bool:
        return True

    def _open(self, table: dict[bytes, bytes], waiting: list[Keyed]) -> None:
        """Build the pipeline on this stored state, which is empty for a new classifier."""
        options = self._get_params()
        if not isinstance(limit := options.pop("max_waiting"), int) or limit < 1:
            raise IcslError("bad setting max_waiting: expected a whole number, at least 1")
        del options["time_column"]
        options["keys"] = self.keys or ()
        settings = checked_settings(options)
        self._store = MemoryStore(table)
        self._transaction = StateTransaction(self._store)
        model = local_models(settings)(DEFAULT_STREAM, settings)
        self._pipeline = StreamPipeline(self._transaction, DEFAULT_STREAM, settings, model)
        self._waiting = WaitingPredictions(limit, waiting)
        self._last: _Call | None = None
        self._has_migrated_predictions = any(
            event.columns_version == AS_SPELT for _, event in waiting
        )

    def _read(self, x: Any) -> "_Read":
        if (name := self.time_column) is None or not isinstance(x, Mapping):
            features = read_features(x)
            return _Read(features, 0, features_digest(features))
        if (time_ms := as_time_ms(as_json_values(x.get(name)))) is None:
            raise BadRecordError(f"the time {name!r} must be {A_TIME}, and is {x.get(name)!r}")
        features = read_features({key: value for key, value in x.items() if key != name})
        of_time = time_ms.to_bytes(8, signed=True) if time_ms else b""
        return _Read(features, time_ms, features_digest(features) + of_time)

    def _read_again(self, x: Any, at: int) -> "_Read":
        """Like `_read`, but quick if the last call for predictions had this row at that place."""
        if self._last and self.time_column is None and at < len(self._last.read):
            with suppress(TypeError, ValueError):  # arrays and pandas' NA cannot be compared
                if x == self._last.read[at].features:
                    return self._last.read[at]
        return self._read(x)

    def _probabilities(self, rows: list[Any]) -> list[dict[Any, float]]:
        """The same rows again, with nothing between, do not count in the history a second time."""
        read = list(map(self._read, rows))
        if (call := self._last) and call.read == read:
            events = list(map(copy, call.events))  # they may be further events, which get labels
            self._pipeline.counts.pending += len(events)
        else:
            events = [self._pipeline.predict(0, each.features, each.time_ms) for each in read]
            call = self._last = _Call(read, events, self._answers(len(rows)))
        for each, event in zip(read, events, strict=True):
            self._waiting.add(each.digest, event)
        return list(map(dict, call.answers))

    def _answers(self, count: int) -> list[dict[Any, float]]:
        predictions = self._pipeline.take_predictions()
        classes = self._pipeline.classes.values
        self._drop_alerts()
        answers = []
        for prediction in predictions[len(predictions) - count :]:
            shares = prediction.probabilities.values()
            total = sum(shares)  # they were rounded for JSON
            answers.append({y: share / total for y, share in zip(classes, shares, strict=True)})
        return answers

    def _learn(self, read: "_Read", label: LabelValue) -> None:
        features, time_ms, digest = read
        pipeline = self._pipeline
        labels_seen = self._pipeline.counts.labels_seen
        self._last = None
        event = self._waiting.take(digest, labels_seen)
        if not event and self._has_migrated_predictions:
            event = self._waiting.take(pipeline.released_digest(features), labels_seen)
        if event:
            pipeline.learn(0, event, label)
        else:
            pipeline.learn_unpredicted(features, label, time_ms)
        if labels_seen % DISCARD_INTERVAL == 0:  # nobody reads these, and they would pile up
            pipeline.take_predictions()
            self._store.apply(self._transaction.take_changes())  # idle keys are swept from there
        self._drop_alerts()

    def _drop_alerts(self) -> None:
        """Discard the alerts, which River has no place for. Only a loss of features is logged."""
        for alert in self._pipeline.alerts.take():
            if alert.kind == "feature_cap":
                logging.getLogger("icsl").warning(alert.message)


class _Read(NamedTuple):
    """An event as it was read."""

    features: Features
    time_ms: int  # 0 if it has no time
    digest: bytes  # of both


class _Call(NamedTuple):
    """A call for predictions, and its answers."""

    read: list[_Read]
    events: list[EventState]
    answers: list[dict[Any, float]]


class WaitingPredictions:
    """The predicted events that have no label yet, found by a digest of their features.

    River's API has no event ids, so only the features can link a label to its prediction. Beyond
    `limit` events, the one whose features were predicted least recently is dropped.
    """

    def __init__(self, limit: int, events: Iterable[Keyed] = ()) -> None:
        self._limit = limit
        self._size = 0
        self._by_digest: OrderedDict[bytes, list[EventState]] = OrderedDict()
        for key, event in events:
            self.add(key, event)

    def __iter__(self) -> Iterator[Keyed]:
        return ((key, event) for key, events in self._by_digest.items() for event in events)

    def add(self, key: bytes, event: EventState) -> None:
        self._by_digest.setdefault(key, []).append(event)
        self._by_digest.move_to_end(key)
        self._size += 1
        if self._size > self._limit:
            self._remove(next(iter(self._by_digest)), 0)

    def take(self, key: bytes, labels_seen: int) -> EventState | None:
        """Remove and return an event with these features, if one is waiting.

        Among several, it is the newest if no label has been learned since that was predicted, as in
        a test-then-train loop. Otherwise labels are late, and it is the oldest.
        """
        if not (events := self._by_digest.get(key)):
            return None
        return self._remove(key, -1 if events[-1].labels_before == labels_seen else 0)

    def _remove(self, key: bytes, position: int) -> EventState:
        event = self._by_digest[key].pop(position)
        self._size -= 1
        if not self._by_digest[key]:
            del self._by_digest[key]
        return event


def _frame(table: Any) -> nw.DataFrame[Any]:
    try:
        return dataframe.into_frame(table)
    except TypeError:
        raise BadRecordError(f"X must be a data frame, not {type(table).__name__}") from None
