"""Calls a model as the engine does."""

import numpy as np

from icsl_stream.memory.rows import Rows
from icsl_stream.models.protocol import Context, Queries


def context_of(x):
    """A context with these rows, whose labels alternate between two classes."""
    places = np.arange(len(x))
    rows = Rows(places, places, places % 2, x)
    return Context(rows, 0, np.zeros(x.shape[1], bool), ["a", "b"], np.bincount(rows.y), len(x))


def refreshed_and_asked(model, context):
    model.refresh(context, [])
    queries = Queries(np.zeros((1, context.rows.x.shape[1])), np.array([0]), np.array([-1]))
    return model.predict(context, [], queries).probabilities
