"""Keeps the C allocator from returning NumPy's temporary arrays to the system after each use."""

from functools import cache

import numpy as np

KEPT_BYTES = 24 << 20


@cache
def keep_temporaries() -> None:
    """glibc reuses blocks up to the size of the largest that it has had to unmap. Until then it
    maps each anew, and the page faults take about 8% of the model's time."""
    np.empty(KEPT_BYTES, np.uint8)
