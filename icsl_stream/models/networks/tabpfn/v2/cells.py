"""Turns a member's columns into cells: one or two scaled values, with flags for missing ones.

The package does this on the device. Doing it on the host keeps a table's statistics independent of
the others in its batch, and the host never waits for the device between two passes.
"""

import numpy as np
import torch
from tabpfn.architectures.tabpfn_v2 import NAN_INDICATOR
from tabpfn.preprocessing.torch.ops import torch_nanmean
from tabpfn.preprocessing.torch.torch_soft_clip_outliers import TorchSoftClipOutliers
from tabpfn.preprocessing.torch.torch_standard_scaler import TorchStandardScaler

OUTLIER_DEVIATIONS = 12.0
MAX_Z_SCORE = 100


class Cells:
    """Clips, groups and standardises columns, by statistics of a context [rows, columns]."""

    def __init__(self, x: np.ndarray, columns_per_cell: int, is_categorical: np.ndarray) -> None:
        self._width = columns_per_cell
        bounds = TorchSoftClipOutliers(OUTLIER_DEVIATIONS).fit(torch.from_numpy(x).float())
        self._lower = np.where(is_categorical, -np.inf, bounds["lower"].numpy())
        self._upper = np.where(is_categorical, np.inf, bounds["upper"].numpy())

        # Within a cell, a constant column moves behind the other, and is blanked.
        groups = self._grouped(x)
        varies = _varies(groups)
        self._swapped = varies[:, -1:] > varies[:, :1]
        self._kept = np.where(self._swapped, varies[:, ::-1], varies)
        groups = self._arranged(groups)

        self._fill = torch_nanmean(torch.from_numpy(groups)).numpy()
        filled = np.where(np.isnan(groups), self._fill, groups)
        moments = TorchStandardScaler().fit(torch.from_numpy(filled))
        self._mean = moments["mean"].numpy()
        self._deviation = moments["std"].numpy() + np.finfo(np.float32).eps

        # A cell has the same variance whether one of its columns varies or both do.
        varies = _varies(self._z_scores(filled))
        in_use = varies.sum(1, keepdims=True).clip(min=1)
        self._gain = (varies * np.sqrt(self._width / in_use)).astype(np.float32)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """From `x` [rows, columns] to [cells, rows, values] in float32."""
        groups = self._arranged(self._grouped(x))
        gaps = np.isnan(groups)
        values = self._z_scores(np.where(gaps, self._fill, groups)) * self._gain
        return np.concatenate([values, gaps * np.float32(NAN_INDICATOR)], axis=2).swapaxes(0, 1)

    def _grouped(self, x: np.ndarray) -> np.ndarray:
        """Groups the columns as [rows, cells, columns], with outliers softly clipped."""
        x = x.astype(np.float32)
        x = np.maximum(x, self._lower - np.log(1 + np.abs(x)))
        x = np.minimum(x, self._upper + np.log(1 + np.abs(x)))
        blank = np.zeros((len(x), -x.shape[1] % self._width), np.float32)
        return np.hstack([x, blank]).reshape(len(x), -1, self._width)

    def _arranged(self, groups: np.ndarray) -> np.ndarray:
        if self._swapped.any():
            groups = np.where(self._swapped, groups[..., ::-1], groups)
        return np.where(self._kept, groups, 0)

    def _z_scores(self, filled: np.ndarray) -> np.ndarray:
        return ((filled - self._mean) / self._deviation).clip(-MAX_Z_SCORE, MAX_Z_SCORE)


def _varies(values: np.ndarray) -> np.ndarray:
    return (values != values[0]).any(0)
