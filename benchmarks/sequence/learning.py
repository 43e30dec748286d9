"""Whether checkpoints learn in context: python -m benchmarks.sequence.learning [CHECKPOINT ...]"""

from dataclasses import replace

import numpy as np
from sklearn import datasets

from benchmarks.sequence.learners import auc_rows, learner_options, learners_of, part
from benchmarks.tables import percent, print_table
from icsl_stream.models.networks.protocol import Table

LENGTHS = (8, 32, 128, 512, 1024, 2048)
SHUFFLED_LENGTH = 512
TASKS = 20
QUERIES = 200
CLASSES = 4


def real_tables():
    loaders = {
        "iris": datasets.load_iris,
        "wine": datasets.load_wine,
        "breast cancer": datasets.load_breast_cancer,
    }
    return {name: Table(*load(return_X_y=True), []) for name, load in loaders.items()}


def accuracy(learner, rows, tasks=TASKS, *, shuffled=False):
    """On tasks from scikit-learn's generator, which is no part of the priors."""
    hits = []
    for seed in range(tasks):
        x, y = datasets.make_classification(
            QUERIES + max(LENGTHS), 8, n_informative=5, n_classes=CLASSES, random_state=seed
        )
        context = part(Table(x, y, []), slice(QUERIES, QUERIES + rows))
        if shuffled:
            context = replace(context, y=np.random.default_rng(seed).permutation(context.y))
        classes, numbers = np.unique(context.y, return_inverse=True)
        answers = learner(replace(context, y=numbers), x[:QUERIES])
        hits.append(classes[answers.argmax(1)] == y[:QUERIES])
    return float(np.mean(hits))


def main(argv=None):
    learners = learners_of(learner_options(__doc__).parse_args(argv))
    print_table("ROC AUC", ["Data", *learners], auc_rows(learners, real_tables()))
    cases = {f"{rows:,}": (rows, False) for rows in LENGTHS}
    cases[f"{SHUFFLED_LENGTH}, labels shuffled"] = SHUFFLED_LENGTH, True
    print_table(
        f"Accuracy, where chance is {percent(1 / CLASSES)}",
        ["Context rows", *learners],
        (
            [name, *(percent(accuracy(each, rows, shuffled=mixed)) for each in learners.values())]
            for name, (rows, mixed) in cases.items()
        ),
    )


if __name__ == "__main__":
    main()
