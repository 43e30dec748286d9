"""Generated classification tasks, and what the built-in model publishes for them."""

from collections import deque
from typing import NamedTuple

import numpy as np

from benchmarks.alerts.monitor_driver import MonitorDriver
from benchmarks.alerts.streams import in_order_met
from icsl_stream.engine.pipeline import StreamPipeline
from icsl_stream.engine.state.transaction import MemoryStore, StateTransaction
from icsl_stream.models.builtin.model import BuiltinModel
from icsl_stream.settings import Settings

FEATURES = "abcde"


class Task(NamedTuple):
    """A classification task in which each class is a standard normal around its own centre."""

    classes: int
    signal: float  # the typical distance between two centres, in standard deviations
    rare_share: float | None  # of the last class; None if all classes are equally common
    delay: int  # the events between an event and its label

    @property
    def shares(self):
        last = self.rare_share or 1 / self.classes
        return np.array([(1 - last) / (self.classes - 1)] * (self.classes - 1) + [last])

    @property
    def thresholds(self):
        """Thresholds for the last class: none, its share (the hardest case), and a usual one."""
        share = float(self.shares[-1])
        return [None, share, 0.2 if share < 0.15 else 0.8 * share]

    def centres(self, random):
        centres = random.normal(size=(self.classes, len(FEATURES)))
        centres -= centres.mean(0)
        return centres * self.signal / np.sqrt(2 * (centres**2).sum() / (self.classes - 1))

    def draw(self, random, rows, centres):
        """The features, and the classes."""
        y = random.choice(self.classes, rows, p=self.shares)
        return centres[y] + random.normal(size=(rows, len(FEATURES))), y


class Recording(NamedTuple):
    """A run of the model. It can be replayed under any threshold, which the model never sees."""

    x: np.ndarray
    y: np.ndarray
    probabilities: np.ndarray  # [rows, classes]
    delay: int

    def published(self, threshold=None):
        """The class for each row, or -1 for none. The threshold is the last class's."""
        ranks = self.probabilities.copy()
        if threshold:
            ranks[:, -1] = np.where(ranks[:, -1] >= threshold, 2, -1)
        return np.where(self.probabilities.any(1), ranks.argmax(1), -1)

    def label_alerts(self, threshold=None):
        """The alerts that its labels raise."""
        labels, classes = in_order_met(self.y)
        published = self.published(threshold)
        numbers = {old: new for new, old in enumerate(classes)}
        predicted = [numbers.get(label, -1) for label in published.tolist()]
        confidences = self.probabilities[np.arange(len(published)), published]
        monitors = MonitorDriver(classes=map(str, classes))
        return monitors.predictions(labels, predicted, confidences, self.delay)

    def feature_alerts(self):
        return MonitorDriver(FEATURES).events(self.x)


def record(x, y, classes, delay):
    pipeline = StreamPipeline(StateTransaction(MemoryStore()), "s", Settings(), BuiltinModel())
    waiting = deque()
    for row, (values, label) in enumerate(zip(x.tolist(), y.tolist(), strict=True)):
        event = pipeline.predict(row, dict(zip(FEATURES, values, strict=True)))
        waiting.append((row, event, label))
        if len(waiting) > delay:
            pipeline.learn(*waiting.popleft())
    names = [str(label) for label in range(classes)]
    probabilities = [
        [prediction.probabilities.get(name, 0) for name in names]
        for prediction in pipeline.take_predictions()
    ]
    return Recording(x, y, np.array(probabilities, np.float32), delay)


def steady(seed, rows):
    """A task that is drawn at random, and a run on it."""
    random = np.random.default_rng([seed, rows])
    task = Task(
        classes=int(random.choice([2, 2, 2, 3, 5, 10])),
        signal=float(random.choice([0, 0.1, 0.3, 0.6, 1, 1.5, 2.5, 4])),
        rare_share=[None, None, None, 0.3, 0.1, 0.03, 0.01, 0.002][random.integers(8)],
        delay=int(random.choice([0, 0, 50, min(rows // 4, 3000)])),
    )
    return task, record(*task.draw(random, rows, task.centres(random)), task.classes, task.delay)


def _new_centres(task, random, x, y, centres):
    return x - centres[y] + task.centres(random)[y]


def _no_signal(task, random, x, y, centres):
    return x - centres[y]


def _noisy(task, random, x, y, centres):
    """Four events in ten have the features of a class that is drawn at random."""
    others = random.choice(task.classes, len(y), p=task.shares)
    return x - centres[y] + centres[np.where(random.random(len(y)) < 0.4, others, y)]


def _disguised(task, random, x, y, centres):
    """Six in ten events of the last class have the features of the first."""
    is_disguised = (y == task.classes - 1) & (random.random(len(y)) < 0.6)
    return x - centres[y] + centres[np.where(is_disguised, 0, y)]


def _offset(task, random, x, y, centres):
    """All events move towards the last class, which is then predicted too often."""
    return x + 0.6 * (centres[-1] - centres[0])


def _frozen(task, random, x, y, centres):
    return 0 * x + centres[0]


CHANGES = {
    "The classes move": _new_centres,
    "The signal is lost": _no_signal,
    "40% of the events become noise": _noisy,
    "60% of one class look like another": _disguised,
    "All features are offset": _offset,
    "All features freeze": _frozen,
}


def changed(seed, task, change, before, after):
    """A run whose features change after `before` rows."""
    random = np.random.default_rng([seed, before])
    centres = task.centres(random)
    x, y = task.draw(random, before + after, centres)
    x[before:] = CHANGES[change](task, random, x[before:], y[before:], centres)
    return record(x, y, task.classes, task.delay)
