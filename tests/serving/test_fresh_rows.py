"""Fresh rows on their way to a model worker."""

import asyncio

import numpy as np
import pytest
from msgspec.structs import replace

from icsl_stream.messages.binary import pack
from icsl_stream.models.large.backend import Sheet
from icsl_stream.models.large.runner import Runner
from icsl_stream.serving.changes import Change
from icsl_stream.serving.desk import Desk
from icsl_stream.serving.wire import Item, Request
from tests.support.networks import AppendingNeighbours

SHEET = Sheet(np.array([[1.0], [2.0]]), np.array([0, 1]), [False], ["a", "b"])
WHOLE = Change.between(None, SHEET)


@pytest.mark.parametrize(
    "damage",
    [
        {"visible": None},
        {"visible": np.array([1])},
        {"visible": np.array([2, 1])},
        {"visible": np.array([-1, 1])},
        {"visible": np.array([1, 3])},
        {"visible": np.array([1.0, 2.0])},
        {"fresh": replace(WHOLE, class_names=["a", "b", "c"])},
        {"fresh": replace(WHOLE, x=np.ones((2, 2)), is_text=[False] * 2)},
    ],
)
def test_fresh_rows_that_make_no_sense_are_refused(damage):
    item = replace(Item("s", SHEET.version, SHEET.x, WHOLE, WHOLE, np.array([1, 2])), **damage)
    desk = Desk(Runner("sequence", AppendingNeighbours()), 0)
    with pytest.raises(ValueError, match=r"visible rows|fresh rows"):
        asyncio.run(desk.respond(pack(Request("sequence", [item]))))
