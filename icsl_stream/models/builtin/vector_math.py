"""The float32 loops that take most of the read-outs' time, written so that they use SIMD."""

import numpy as np

from icsl_stream.compiled import inner

ZERO, ONE = np.float32(0), np.float32(1)
_LOG2_E = np.float32(1 / np.log(2))
_LEAST_POWER = np.float32(-60)  # of 2; it keeps products clear of denormal floats, which are slow
_TAYLOR = tuple(np.float32(np.log(2) ** n / np.prod(range(1, n + 1))) for n in range(7))


def floats(values: np.ndarray) -> np.ndarray:
    """A copy as compiled code takes it: float32, in C order and writable."""
    return np.array(values, np.float32, order="C")


def writable(values: np.ndarray, kind: type) -> np.ndarray:
    """The values in C order and writable. They are copied only if need be."""
    return np.require(values, kind, ("C", "W"))


def blank(*shape: int) -> np.ndarray:
    return np.zeros(shape, np.float32)


@inner
def copy(source: np.ndarray, out: np.ndarray) -> None:
    for at in range(len(out)):
        out[at] = source[at]


@inner
def clear(out: np.ndarray) -> None:
    for at in range(len(out)):
        out[at] = 0


@inner
def dot(first: np.ndarray, second: np.ndarray) -> np.float32:
    """Over the length of `first`."""
    total = ZERO
    for at in range(len(first)):
        total += first[at] * second[at]
    return total


@inner
def add_product(vector: np.ndarray, matrix: np.ndarray, start: int, out: np.ndarray) -> None:
    """`out += vector @ matrix[:, start:]`, as far as `vector` and `out` reach.

    It takes four rows at a time, so that `out` is read and written less often.
    """
    whole = len(vector) - len(vector) % 4
    for row in range(0, whole, 4):
        u, v, w, x = vector[row], vector[row + 1], vector[row + 2], vector[row + 3]
        a, b = matrix[row, start:], matrix[row + 1, start:]
        c, d = matrix[row + 2, start:], matrix[row + 3, start:]
        for at in range(len(out)):
            out[at] += u * a[at] + v * b[at] + w * c[at] + x * d[at]
    for row in range(whole, len(vector)):
        u, a = vector[row], matrix[row, start:]
        for at in range(len(out)):
            out[at] += u * a[at]


@inner
def product(vector: np.ndarray, matrix: np.ndarray, out: np.ndarray) -> None:
    clear(out)
    add_product(vector, matrix, 0, out)


@inner
def squared_distances(point: np.ndarray, others: np.ndarray, out: np.ndarray) -> None:
    """From the point to the first columns of `others`, which is [axes, points]."""
    clear(out)
    whole = len(point) - len(point) % 4
    for axis in range(0, whole, 4):
        u, v, w, x = point[axis], point[axis + 1], point[axis + 2], point[axis + 3]
        a, b, c, d = others[axis], others[axis + 1], others[axis + 2], others[axis + 3]
        for at in range(len(out)):
            p, q, r, s = a[at] - u, b[at] - v, c[at] - w, d[at] - x
            out[at] += p * p + q * q + r * r + s * s
    for axis in range(whole, len(point)):
        u, a = point[axis], others[axis]
        for at in range(len(out)):
            out[at] += (a[at] - u) * (a[at] - u)


@inner
def decay(x: np.float32) -> np.float32:
    """exp(-x) for an x that is not negative. The C library's would keep a loop from using SIMD.

    >>> float(round(decay(np.float32(2)) * np.exp(2), 6))
    1.0
    """
    power = max(-x * _LOG2_E, _LEAST_POWER)
    whole = np.rint(power)
    f = power - whole
    c0, c1, c2, c3, c4, c5, c6 = _TAYLOR
    of_fraction = c0 + f * (c1 + f * (c2 + f * (c3 + f * (c4 + f * (c5 + f * c6)))))
    return of_fraction * np.int32((np.int32(whole) + 127) << 23).view(np.float32)


@inner
def arcsinh(x: float) -> float:
    """The inverse hyperbolic sine by its plain formula, which is less exact near 0 than NumPy's."""
    return np.copysign(np.log(abs(x) + np.sqrt(x * x + 1)), x)
