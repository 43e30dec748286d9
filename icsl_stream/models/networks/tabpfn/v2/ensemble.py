"""TabPFN v2's ensemble: each member's view of a table, and the mean of their answers.

Half of the members see the columns as they are. The others also see each number's quantile, and the
table's leading SVD components.
"""

from functools import cache

import numpy as np
from scipy.special import softmax
from tabpfn.architectures.tabpfn_v2 import NAN_INDICATOR
from tabpfn.constants import ModelVersion
from tabpfn.inference_config import InferenceConfig
from tabpfn.preprocessing.datamodel import FeatureSchema
from tabpfn.preprocessing.ensemble import (
    TabPFNEnsemblePreprocessor,
    generate_classification_ensemble_configs,
)

from icsl_stream.models.networks.protocol import Table
from icsl_stream.models.networks.tabpfn.plain import MEMBERS, SEED
from icsl_stream.models.networks.tabpfn.v2.cells import Cells
from icsl_stream.models.networks.tabpfn.v2.preprocessing import (
    Components,
    Numbering,
    Quantiles,
    fingerprints,
    has_common_categories,
    renumbered,
)


class EnsembleMember:
    """One member's own preprocessing.

    It shuffles the category codes in the first `shuffled` columns, adds SVD components if asked,
    adds a fingerprint of each row, and shuffles the columns.
    """

    def __init__(self, seed: int, *, shuffled: int, has_components: bool) -> None:
        self._seed = seed
        self._shuffled = shuffled
        self._has_components = has_components

    def fit(self, x: np.ndarray, columns_per_cell: int) -> np.ndarray:
        """Fit to the context `x` [rows, columns], and return its cells [cells, rows, values]."""
        shuffler = np.random.default_rng(self._seed)
        self._numberings = {c: Numbering(x[:, c], np.nan, shuffler) for c in range(self._shuffled)}
        x = renumbered(x, self._numberings)
        self._components = None
        if self._has_components and x.shape[1] > 1:
            self._components = Components(x, self._seed)
            x = np.hstack([x, self._components.of_context(x)])
        self._salt = x.size
        x = np.hstack([x, fingerprints(x, self._salt, count_repeats=True)])
        self._order = np.random.default_rng(self._seed).permutation(x.shape[1])
        x = x.take(self._order, axis=1)
        self._cells = Cells(x, columns_per_cell, is_categorical=self._order < self._shuffled)
        return self._cells(x)

    def cells(self, queries: np.ndarray) -> np.ndarray:
        """From `queries` [queries, columns] to [cells, queries, values]."""
        x = renumbered(queries, self._numberings)
        if self._components:
            x = np.hstack([x, self._components.of_queries(x)])
        x = np.hstack([x, fingerprints(x, self._salt, count_repeats=False)])
        return self._cells(x.take(self._order, axis=1))


RECIPE = InferenceConfig.get_default("multiclass", ModelVersion.V2)
TOO_WIDE_TO_DOUBLE = 500  # from this many columns on, the quantiles replace the numbers


class Ensemble:
    """Prepares one table and its queries for all members, and averages the members' logits."""

    def __init__(self, columns_per_cell: int) -> None:
        self._columns_per_cell = columns_per_cell

    def fit(self, table: Table) -> list[np.ndarray]:
        """Each member's context: [cells, rows, values], where the last cell holds the label."""
        self._numberings = {c: Numbering(table.x[:, c], unknown=-1) for c in table.categorical}
        x = renumbered(table.x, self._numberings)
        self._choose_columns(x)
        self._quantiles = Quantiles(x[:, self._numbers]) if self._numbers else None

        seeds, self._class_orders = _draws(int(table.y.max()) + 1)
        self._members = [
            *(EnsembleMember(s, shuffled=len(self._common), has_components=True) for s in seeds[0]),
            *(EnsembleMember(s, shuffled=0, has_components=False) for s in seeds[1]),
        ]
        labels = self._class_orders[:, table.y]
        self._blank_labels = np.ceil(labels.mean(1))
        return [
            _with_label(member.fit(view, self._columns_per_cell), y, missing_flag=0)
            for member, view, y in zip(self._members, self._views(x), labels, strict=True)
        ]

    def cells(self, queries: np.ndarray) -> list[np.ndarray]:
        """Each member's queries as [cells, queries, values], with the label marked as missing."""
        views = self._views(renumbered(queries, self._numberings))
        return [
            _with_label(member.cells(view), y, missing_flag=NAN_INDICATOR)
            for member, view, y in zip(self._members, views, self._blank_labels, strict=True)
        ]

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        """From [members, queries, the network's classes] to [queries, the table's classes]."""
        own = np.take_along_axis(logits.astype(float), self._class_orders[:, None], axis=2)
        return softmax(own / RECIPE.SOFTMAX_TEMPERATURE, axis=2).mean(0)

    def _choose_columns(self, x: np.ndarray) -> None:
        kept = np.flatnonzero((x != x[0]).any(0) & ~np.isnan(x).all(0)).tolist()
        categories = [c for c in kept if c in self._numberings]
        self._numbers = [c for c in kept if c not in self._numberings]
        self._common = [c for c in categories if has_common_categories(x[:, c])]
        beside_quantiles = kept if len(kept) < TOO_WIDE_TO_DOUBLE else categories
        self._columns_with_quantiles = self._common + [
            c for c in beside_quantiles if c not in self._common
        ]
        self._plain_columns = categories + self._numbers

    def _views(self, x: np.ndarray) -> list[np.ndarray]:
        extended = x[:, self._columns_with_quantiles]
        plain = x[:, self._plain_columns]
        if self._quantiles:
            extended = np.hstack([extended, self._quantiles(x[:, self._numbers])])
        return [view for view in (extended, plain) for _ in range(MEMBERS // 2)]


def _with_label(cells: np.ndarray, y: np.ndarray, missing_flag: float) -> np.ndarray:
    label = np.zeros_like(cells[:1])
    label[0, :, 0] = y
    label[0, :, 1] = missing_flag
    return np.concatenate([cells, label])


@cache
def _draws(classes: int) -> tuple[list[list[int]], np.ndarray]:
    """The package's own random draws: each half's seeds, and class orders [members, classes]."""
    configs = generate_classification_ensemble_configs(
        num_estimators=MEMBERS,
        add_fingerprint_feature=RECIPE.FINGERPRINT_FEATURE,
        polynomial_features=RECIPE.POLYNOMIAL_FEATURES,
        feature_shift_decoder=RECIPE.FEATURE_SHIFT_METHOD,
        preprocessor_configs=RECIPE.PREPROCESS_TRANSFORMS,
        class_shift_method=RECIPE.CLASS_SHIFT_METHOD,
        n_classes=classes,
        random_state=SEED,
        num_models=1,
        outlier_removal_std=None,
    )
    seeds = TabPFNEnsemblePreprocessor(
        configs=configs,
        n_samples=1,
        feature_schema=FeatureSchema(features=[]),
        random_state=SEED,
        n_preprocessing_jobs=1,
    ).pipeline_seeds
    return seeds.reshape(2, -1).tolist(), np.stack([c.class_permutation for c in configs])
