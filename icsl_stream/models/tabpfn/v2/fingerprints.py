"""A column of row hashes, by which the network tells similar rows apart."""

from hashlib import sha256

import numpy as np

DECIMALS = 12


def fingerprints(x: np.ndarray, salt: int, *, count_repeats: bool) -> np.ndarray:
    """[rows, 1], from 0 to 1. With `count_repeats`, equal rows get different ones."""
    rounded = np.ascontiguousarray(x.round(DECIMALS))
    repeats: dict[bytes, int] = {}
    digests = []
    for row in rounded.view(f"V{rounded[0].nbytes}").ravel().tolist():
        earlier = repeats.get(row, 0)
        digests.append(sha256(row + (salt + earlier).to_bytes(8, "little")).digest())
        if count_repeats:
            repeats[row] = earlier + 1
    return np.frombuffer(b"".join(digests), ">u8").reshape(len(x), -1)[:, -1:] / 2.0**64
