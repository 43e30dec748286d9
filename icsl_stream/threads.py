"""Limits BLAS to one thread: our matrices are small, and more threads would only spin."""

from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

import scipy.linalg  # noqa: F401  (loads its own BLAS, which must be found below)
from threadpoolctl import OpenBLASController, ThreadpoolController

P = ParamSpec("P")
T = TypeVar("T")

_libraries = ThreadpoolController().select(user_api="blas").lib_controllers


def one_thread(function: Callable[P, T]) -> Callable[P, T]:
    """A decorator that limits BLAS to one thread while the function runs.

    threadpoolctl has one of its own, but that is too slow to call for every event.
    """

    @wraps(function)
    def limited(*args: P.args, **kwargs: P.kwargs) -> T:
        before = [(each, threads) for each in _libraries if (threads := each.get_num_threads()) > 1]
        for library, _ in before:
            library.set_num_threads(1)
        try:
            return function(*args, **kwargs)
        finally:
            for library, threads in before:
                library.set_num_threads(threads)
            if before:  # or threadpoolctl would ignore every other thread from now on
                OpenBLASController.clear_controlling_thread()

    return limited
