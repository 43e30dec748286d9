"""Writes a backtest's predictions to a CSV or JSON Lines file, each beside its true label."""

import csv
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, TextIO

import orjson

from icsl_stream.evaluation.backtest import OnPredictions
from icsl_stream.messages.outputs import Prediction
from icsl_stream.output_file import output_file

FIELDS = ("row", "id", "truth", "predicted", "status", "labels_seen")
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_SIGNED_NUMBER = re.compile(r"[-+]\d+(\.\d+)?")


@contextmanager
def predictions_file(path: Path, source: Path) -> Iterator[OnPredictions]:
    """Yields an `on_predictions` callback that writes to `path`. `source` is the input file."""
    with output_file(path, source) as file:
        if path.suffix.lower() != ".csv":
            yield _JsonLinesWriter(file).add
            return
        # The header names every class, and a class can first appear in the last row.
        with TemporaryFile("w+", encoding="utf-8", newline="", dir=path.parent) as spool:
            lines = _JsonLinesWriter(spool)
            yield lines.add
            spool.seek(0)
            _write_csv(map(orjson.loads, spool), list(lines.classes), file)


class _JsonLinesWriter:
    """Writes predictions as JSON Lines, and collects the names of their classes."""

    def __init__(self, file: TextIO) -> None:
        self.classes: dict[str, float] = {}
        self._file = file

    def add(
        self, predictions: list[Prediction], truths: list[str | None], ids: list[str | None]
    ) -> None:
        for p, truth, file_id in zip(predictions, truths, ids, strict=True):
            values = int(p.id), file_id or p.id, truth, p.label, p.status, p.labels_seen
            record = dict(zip(FIELDS, values, strict=True), probabilities=p.probabilities)
            self._file.write(orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE).decode())
            self.classes |= p.probabilities


def _write_csv(records: Iterator[dict[str, Any]], classes: list[str], file: TextIO) -> None:
    writer = csv.writer(file)
    writer.writerow([*FIELDS, *(f"p_{name}" for name in classes)])
    for record in records:
        shares = record.pop("probabilities")
        unknown = 0.0 if shares else None
        writer.writerow(
            [*map(_escape_formula, record.values()), *(shares.get(c, unknown) for c in classes)]
        )


def _escape_formula(value: object) -> object:
    """Prevents CSV injection: a spreadsheet runs a cell such as =A1, but shows '=A1 as text."""
    is_formula = isinstance(value, str) and _FORMULA.match(value)
    return f"'{value}" if is_formula and not _SIGNED_NUMBER.fullmatch(str(value)) else value
