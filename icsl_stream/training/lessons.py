"""The gate's training set: events from many rehearsed streams, grouped by number of classes."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from icsl_stream.models.builtin.gate import Evidence
from icsl_stream.training.prior import draw_stream
from icsl_stream.training.rehearsal import Lesson, rehearse

EVENTS_PER_STREAM = 600
YOUNG_EVENTS = 600  # these count double, as the track record says least about them


def stream_lessons(seed: int, number: int) -> list[Lesson]:
    """A sample of one stream's events. It costs memory by the class, so many classes give fewer."""
    random = np.random.default_rng([seed, number])
    stream = draw_stream(random)
    share = EVENTS_PER_STREAM / len(stream.y) * min(1, (6 / (stream.y.max() + 1)) ** 0.5)
    if ((counts := np.bincount(stream.y)) > 0.97 * len(stream.y)).any() and len(counts) > 1:
        share *= 3  # enough to meet the rare classes
    lessons, events = [], 0
    for evidence, truth in rehearse(stream):
        events += len(truth)
        if evidence.blend.shape[1] > 1:
            chance = share * (2 if events < YOUNG_EVENTS else 1)
            kept = (random.random(len(truth)) < chance) & (truth >= 0)
            halved = Evidence(*(part[kept].astype(np.float16) for part in evidence))
            lessons.append(Lesson(halved, truth[kept]))
    return lessons


def grouped(lessons: Iterable[Lesson]) -> list[Lesson]:
    groups = defaultdict(list)
    for evidence, truth in lessons:
        groups[evidence.blend.shape[1]].append((*evidence, truth))
    joined = (map(np.concatenate, zip(*groups.pop(key), strict=True)) for key in sorted(groups))
    return [Lesson(Evidence(*evidence), truth) for *evidence, truth in joined if len(truth)]
