"""Runs TabPFN in this process, and keeps each stream's latest context fitted."""

import warnings

import numpy as np
import torch
from tabpfn import TabPFNClassifier

from icsl_stream.errors import IcslError, ModelUnavailableError
from icsl_stream.models.tabpfn.table import Table
from icsl_stream.models.tabpfn.weights import load_weights
from icsl_stream.settings import Settings

ENSEMBLE_MEMBERS = 4


class TabPFNRunner:
    def __init__(self, settings: Settings) -> None:
        self.device = _choose_device(settings.device)
        self._weights = load_weights(settings.checkpoint)
        self._capacity = settings.model_contexts
        self._fitted: dict[str, tuple[bytes, TabPFNClassifier]] = {}  # least recently used first

    def holds(self, stream: str, digest: bytes) -> bool:
        return stream in self._fitted and self._fitted[stream][0] == digest

    def predict(
        self, stream: str, digest: bytes, table: Table | None, queries: np.ndarray
    ) -> np.ndarray:
        """`table` can be None if this runner `holds` it."""
        held, classifier = self._fitted.pop(stream, (None, None))
        try:
            if classifier is None or held != digest:
                del classifier  # its cache can take hundreds of megabytes
                assert table, "the table is not held"
                classifier = self._fit(table)
            probabilities = classifier.predict_proba(queries.copy())
        except Exception as error:
            cause = str(error).strip().partition("\n")[0]
            raise ModelUnavailableError(f"TabPFN raised {type(error).__name__}: {cause}") from error
        if not np.isfinite(probabilities).all():
            raise ModelUnavailableError("TabPFN's probabilities are not finite")
        self._fitted[stream] = digest, classifier
        return probabilities

    def _fit(self, table: Table) -> TabPFNClassifier:
        while len(self._fitted) >= self._capacity:
            del self._fitted[next(iter(self._fitted))]
        classifier = TabPFNClassifier(
            model_path=self._weights,
            device=self.device,
            n_estimators=ENSEMBLE_MEMBERS,
            fit_mode="fit_with_cache",
            categorical_features_indices=table.categorical or None,
            ignore_pretraining_limits=True,
            # In half precision a row's answer moves with its batch mates.
            inference_precision=torch.float32,
            random_state=0,
        )
        with warnings.catch_warnings(action="ignore"):  # the same advice at every refresh
            return classifier.fit(table.x.copy(), table.y.copy())


def _choose_device(name: str) -> str:
    if name == "auto":
        return "cuda:0" if torch.cuda.is_available() else "cpu"
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise IcslError(f"torch finds no device {name}: check the driver, or use --device cpu")
    return name
