"""Spaces in which rows of one class lie close together."""

import numpy as np
from msgspec import Struct

BINS = 8
MAX_ROTATED_INPUTS = 128  # the rotation costs their cube


def relevance(z: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Per input, the share of the labels' Gini impurity that binning it removes, less luck."""
    (rows, inputs), classes = z.shape, y.max() + 1
    bins = np.clip(2 * z + BINS / 2, 0, BINS - 1).astype(int) + BINS * np.arange(inputs)
    cells = np.bincount((bins * classes + y[:, None]).ravel(), minlength=inputs * BINS * classes)
    cells = cells.reshape(inputs, BINS, classes)
    sizes = cells.sum(2)
    purity = ((np.bincount(y) / rows) ** 2).sum()
    binned_purity = ((cells**2).sum(2) / np.maximum(sizes, 1)).sum(1) / rows
    luck = (np.count_nonzero(sizes, axis=1) - 1) / rows
    return np.maximum((binned_purity - purity) / max(1 - purity, 1e-6) - luck, 0) + 2e-3


class Rotation(Struct):
    """A linear discriminant: even within classes, and long where their means differ."""

    inputs: np.ndarray
    matrix: np.ndarray

    @classmethod
    def fit(cls, z: np.ndarray, y: np.ndarray, importance: np.ndarray) -> "Rotation":
        inputs = np.sort(np.argsort(-importance, kind="stable")[:MAX_ROTATED_INPUTS])
        z = z[:, inputs]
        members = np.eye(y.max() + 1)[y]
        counts = members.sum(0)[:, None]
        means = members.T @ z / np.maximum(counts, 1)
        residuals = z - means[y]
        variances, axes = np.linalg.eigh(residuals.T @ residuals / len(z))
        whitening = axes / np.sqrt(variances + 0.03)
        centres = np.sqrt(counts / len(z)) * means @ whitening
        separations, axes = np.linalg.eigh(centres.T @ centres)
        lengths = np.sqrt(separations.clip(0) / (separations.max(initial=0) + 1e-9) + 0.02)
        matrix = whitening @ axes * lengths
        return cls(inputs, matrix / radius(z @ matrix))

    def __call__(self, z: np.ndarray) -> np.ndarray:
        return z[:, self.inputs] @ self.matrix


def radius(points: np.ndarray) -> float:
    """With a floor, so that rows that barely differ do not fling later ones out of range."""
    return max(float(np.sqrt(points.var(0).sum())), 0.01)


def squared_distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """[len(a), len(b)], from one matrix product.

    This stays in float64: near zero, float32's rounding would differ with the batch size.
    """
    left = np.column_stack([-2 * a, np.einsum("ij,ij->i", a, a), np.ones(len(a))])
    right = np.column_stack([b, np.ones(len(b)), np.einsum("ij,ij->i", b, b)])
    squares = left @ right.T
    return np.abs(squares, out=squares)


def distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    squares = squared_distances(a, b).astype(np.float32)
    return np.sqrt(squares, out=squares)
