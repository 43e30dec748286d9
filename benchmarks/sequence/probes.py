"""MONKS-1 and tic-tac-toe: python -m benchmarks.sequence.probes [CHECKPOINT ...]"""

from dataclasses import replace
from itertools import permutations, product

import numpy as np

from benchmarks.sequence.learners import auc_rows, learner_options, learners_of
from benchmarks.tables import print_table
from icsl_stream.models.networks.protocol import Table

LINES = [(0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6)]


def monks_1():
    """Every combination of the six attributes. The label is `a1 = a2 or a5 = 1`."""
    x = np.array([*product(*(range(1, levels + 1) for levels in (3, 3, 2, 3, 4, 2)))], float)
    return Table(x, ((x[:, 0] == x[:, 1]) | (x[:, 4] == 1)).astype(int), list(range(6)))


def tic_tac_toe(codes):
    """Every last board of a game that x starts. The label is whether x has won."""
    boards = {"b" * 9}
    ended = set()
    for player in "xoxoxoxox":
        boards = {
            board[:at] + player + board[at + 1 :]
            for board in boards
            for at in range(9)
            if board[at] == "b"
        }
        ended |= {board for board in boards if _has_won(board, player)}
        boards -= ended
    ended = sorted(ended | boards)
    x = np.array([[codes[cell] for cell in board] for board in ended], float)
    return Table(x, np.array([_has_won(board, "x") for board in ended], int), list(range(9)))


def _has_won(board, player):
    return any(all(board[at] == player for at in line) for line in LINES)


def main(argv=None):
    learners = learners_of(learner_options(__doc__).parse_args(argv))
    tables = {"MONKS-1": monks_1()}
    for order in permutations(range(3)):
        tables["x={}, o={}, b={}".format(*order)] = tic_tac_toe(
            dict(zip("xob", order, strict=True))
        )
    as_numbers = {name: replace(table, categorical=[]) for name, table in tables.items()}
    for kind, each in [("categories", tables), ("numbers", as_numbers)]:
        print_table(f"ROC AUC, read as {kind}", ["Data", *learners], auc_rows(learners, each))


if __name__ == "__main__":
    main()
