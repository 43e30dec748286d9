"""Most benchmarks are too slow for the tests, but a move in the product must not break them."""

from importlib import import_module
from pkgutil import walk_packages

import pytest

import benchmarks

# A `__main__` runs when it is imported, and the service's peers have their own environment.
MODULES = [
    module.name
    for module in walk_packages(benchmarks.__path__, "benchmarks.")
    if not module.name.endswith("__main__") and ".service.peers" not in module.name
]


@pytest.mark.parametrize("name", MODULES)
def test_a_benchmark_imports(name):
    assert import_module(name).__name__ == name
