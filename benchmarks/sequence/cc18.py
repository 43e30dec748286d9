"""ROC AUC on OpenML CC-18: python -m benchmarks.sequence.cc18 [CHECKPOINT ...]

It follows the protocol of Baur and Kim, "Exploration of autoregressive models for in-context
learning on tabular data".
"""

from pathlib import Path
from statistics import fmean

import numpy as np
import pandas as pd
from sklearn.datasets import fetch_openml

from benchmarks.sequence.learners import learner_options, learners_of, mean_auc
from benchmarks.tables import print_table
from icsl_stream.models.networks.protocol import Table
from icsl_stream.models.networks.sequence.config import MAX_CLASSES, MAX_FEATURES

# The 30 test sets of Hollmann and others (2022): those of CC-18 within TabPFN's limits.
TEST_IDS = [11, 14, 15, 16, 18, 22, 23, 29, 31, 37, 50, 54, 188, 458, 469, 1049, 1050, 1063, 1068]
TEST_IDS += [1462, 1464, 1480, 1494, 1510, 6332, 23381, 40966, 40975, 40982, 40994]


def from_openml(number):
    data = fetch_openml(data_id=number, as_frame=True)
    return as_table(f"{data.details['name']} ({number})", data.data, data.target)


def from_file(path):
    frame = pd.read_csv(path)
    return as_table(path.name, frame.iloc[:, :-1], frame.iloc[:, -1])


def as_table(name, features, labels):
    features = features[labels.notna()]
    (y, classes) = pd.factorize(labels.dropna())
    if not 2 <= len(classes) <= MAX_CLASSES or features.shape[1] > MAX_FEATURES:
        raise SystemExit(
            f"{name}: expected 2 to {MAX_CLASSES} classes, and {MAX_FEATURES} features or fewer"
        )
    is_text = [not pd.api.types.is_numeric_dtype(kind) for kind in features.dtypes]
    columns = [
        np.where(column.isna(), np.nan, pd.factorize(column)[0]) if text else column.astype(float)
        for (_, column), text in zip(features.items(), is_text, strict=True)
    ]
    return name, Table(np.column_stack(columns), y, np.flatnonzero(is_text).tolist())


def main(argv=None):
    parser = learner_options(__doc__)
    parser.add_argument("--ids", nargs="+", type=int, default=TEST_IDS, help="other OpenML sets")
    parser.add_argument("--files", nargs="+", type=Path, help="CSV files instead, the label last")
    arguments = parser.parse_args(argv)
    learners = learners_of(arguments)
    tables = map(from_file, arguments.files) if arguments.files else map(from_openml, arguments.ids)

    def rows():
        scores = []
        for name, table in tables:
            scores.append([mean_auc(learner, table) for learner in learners.values()])
            yield name, scores[-1]
        yield "mean", map(fmean, zip(*scores, strict=True))

    lines = ([name, *map("{:.3f}".format, scores)] for name, scores in rows())
    print_table("ROC AUC", ["Data", *learners], lines)


if __name__ == "__main__":
    main()
