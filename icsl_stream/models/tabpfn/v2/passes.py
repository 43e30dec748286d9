"""Shares work out among forward passes."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence


def passes(shapes: Sequence[Hashable], costs: Sequence[int], budget: int) -> Iterator[list[int]]:
    """Lists of places. A pass has one shape, and keeps to the budget unless it has one place.

    >>> list(passes("abaab", [2, 9, 2, 2, 9], budget=5))
    [[0, 2], [3], [1], [4]]
    """
    alike = defaultdict(list)
    for place, shape in enumerate(shapes):
        alike[shape].append(place)
    for places in alike.values():
        size = max(1, budget // max(costs[place] for place in places))
        for start in range(0, len(places), size):
            yield places[start : start + size]
