"""Replays a forward pass as a CUDA graph, as launching its kernels takes longer than they run."""

from collections import Counter, OrderedDict
from collections.abc import Callable, Hashable
from typing import NamedTuple

import torch
from torch import Tensor

CALLS_BEFORE_CAPTURE = 4  # a memory that is still filling has a new shape at every fit
MOST_GRAPHS = 16
MAX_COUNTED_SHAPES = 1024  # the shapes whose calls are counted
MOST_VALUES = 1 << 24  # past this, the kernels take longer than their launches


class _Captured(NamedTuple):
    """A graph, with the tensors that it reads and writes."""

    graph: torch.cuda.CUDAGraph
    argument: Tensor
    results: list[Tensor]


class GraphReplayer:
    """Wraps a function of one tensor, and captures a graph for each shape that keeps coming.

    A replay runs the same kernels as the function. The next call may overwrite its results.
    """

    def __init__(self, function: Callable[[Tensor], list[Tensor]]) -> None:
        self._function = function
        self._calls: Counter[Hashable] = Counter()
        self._captured: OrderedDict[Hashable, _Captured] = OrderedDict()

    def __call__(self, argument: Tensor) -> list[Tensor]:
        shape = argument.shape, argument.dtype
        if shape not in self._captured and not self._should_capture(shape, argument):
            return self._function(argument)
        with torch.cuda.device(argument.device):
            captured = self._captured.pop(shape, None) or self._capture(argument.clone())
            self._captured[shape] = captured
            if len(self._captured) > MOST_GRAPHS:
                self._captured.popitem(last=False)
            captured.argument.copy_(argument)
            captured.graph.replay()
        return captured.results

    def _should_capture(self, shape: Hashable, argument: Tensor) -> bool:
        if not argument.is_cuda or argument.numel() > MOST_VALUES:
            return False
        if len(self._calls) >= MAX_COUNTED_SHAPES:
            self._calls.clear()
        self._calls[shape] += 1
        return not self._calls[shape] % CALLS_BEFORE_CAPTURE

    def _capture(self, argument: Tensor) -> _Captured:
        # A warm-up call, since libraries set themselves up for each thread, but not in a capture.
        self._function(argument)
        pool = next((each.graph.pool() for each in self._captured.values()), None)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, pool, capture_error_mode="thread_local"):
            return _Captured(graph, argument, self._function(argument))
