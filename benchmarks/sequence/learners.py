"""Classifiers of whole tables, and the protocol by which Baur and Kim score them.

Their paper is "Exploration of autoregressive models for in-context learning on tabular data".
"""

from argparse import ArgumentParser
from pathlib import Path

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedShuffleSplit

from icsl_stream.models.networks.protocol import Table
from icsl_stream.models.networks.sequence.checkpoint import SHIPPED
from icsl_stream.models.networks.sequence.inference.network import CachedNetwork
from icsl_stream.models.networks.tabpfn.network import TabPFNNetwork
from icsl_stream.settings import Settings

SPLITS = 5


def learner_options(description):
    parser = ArgumentParser(description=description)
    parser.add_argument("checkpoints", nargs="*", type=Path, default=[SHIPPED], help="or TabPFN's")
    parser.add_argument("--members", type=int, default=32, help="of a sequence model's ensemble")
    parser.add_argument("--device", default="auto")
    return parser


def learners_of(arguments):
    """The learners by name. Each takes a table and queries, and returns probabilities."""
    networks = {
        p.stem: in_context(p, arguments.members, arguments.device) for p in arguments.checkpoints
    }
    return networks | {"Random forest": forest}


def in_context(checkpoint, members, device):
    settings = Settings(checkpoint=checkpoint, device=device)
    is_tabpfn = checkpoint.suffix == ".ckpt"
    network = TabPFNNetwork(settings) if is_tabpfn else CachedNetwork(settings, members)
    return lambda table, queries: network.predict(network.fit([table]), [queries])[0]


def forest(table, queries):
    return RandomForestClassifier(random_state=0).fit(table.x, table.y).predict_proba(queries)


def part(table, rows):
    return Table(table.x[rows], table.y[rows], table.categorical)


def mean_auc(learner, table):
    """One-vs-one ROC AUC over five random 50/50 splits, each with every class on both sides."""
    scores = []
    splits = StratifiedShuffleSplit(SPLITS, test_size=0.5, random_state=0)
    for known, asked in splits.split(table.x, table.y):
        probabilities = learner(part(table, known), table.x[asked])
        probabilities = probabilities[:, 1] if probabilities.shape[1] == 2 else probabilities
        scores.append(roc_auc_score(table.y[asked], probabilities, multi_class="ovo"))
    return float(np.mean(scores))


def auc_rows(learners, tables):
    for name, table in tables.items():
        yield [name, *(f"{mean_auc(learner, table):.3f}" for learner in learners.values())]
