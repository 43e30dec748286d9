"""Scores and alerts as workers publish them."""

import json
import time
from functools import partial
from types import SimpleNamespace

from icsl_stream.engine.state.event_state import EventState
from icsl_stream.kafka.status.feeds import AlertFeed
from icsl_stream.scores.counts import Counts
from icsl_stream.scores.rolling import RollingScores

NOW_MS = int(1000 * time.time())
HOUR_MS = 3_600_000


def score(events=1, classes=2):
    rolling = RollingScores(first_event_ms=NOW_MS - 9 * HOUR_MS, last_event_ms=NOW_MS)
    rolling.name_classes(list(map(str, range(classes))))
    learned = partial(EventState, is_scored=True, predicted=0, last_label=0)
    rolling.add_labels([learned(row=number, label=number) for number in range(classes)])
    return Counts(events=events, pending=events).summary() | rolling.summary()


def score_of_the_first_release():
    """A score without the counts that were added after 2e3b3a4."""
    later = "warming_up", "replaced", "dropped_features", "replaced_labels"
    return {name: value for name, value in score().items() if name not in later}


def feed(*alerts):
    """Each is a stream, a kind, an episode, a state and an age in hours."""
    found = AlertFeed("alerts")
    for stream, kind, episode, state, hours in alerts:
        body = {"stream": stream, "kind": kind, "state": state, "message": f"{hours} h"}
        value = json.dumps(body | {"figures": {"episode": episode} if episode else {}})
        stamp = 0, int(NOW_MS - hours * HOUR_MS)
        found.add(SimpleNamespace(value=lambda v=value: v, timestamp=lambda s=stamp: s))
    return found
