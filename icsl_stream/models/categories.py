"""Which of a text column's values are worth telling apart."""

import numpy as np


def common_categories(column: np.ndarray, most: int, fewest_rows: int) -> np.ndarray:
    """The commonest values first. A column of ids has none.

    Ties go by first appearance, so that the spelling of a category does not matter.

    >>> common_categories(np.array([7, 9, 5, 9, 7, np.nan, np.nan, 9]), most=5, fewest_rows=2)
    array([9., 7.])
    """
    values, first, counts = np.unique(
        column[~np.isnan(column)], return_index=True, return_counts=True
    )
    order = np.lexsort((first, -counts))[:most]
    return values[order[counts[order] >= fewest_rows]]
