"""Reads Weka's ARFF, dense or sparse."""

import re
from collections.abc import Iterator
from itertools import chain, islice

from icsl_stream.evaluation.files.lines import PREVIEW_ROWS, RowError
from icsl_stream.evaluation.files.roles import ColumnRoles, FileLayout
from icsl_stream.evaluation.files.rows import RowReader
from icsl_stream.evaluation.samples import Sample

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_CELL = re.compile(rf"""\s*+({_QUOTED}|(?!['"])[^,%]*+)\s*+(,|%.*|$)""")
_SPARSE_CELL = re.compile(rf"""\s*+(\d++)\s++({_QUOTED}|(?!['"])[^,}}]++)\s*+([,}}])""")
_WORD = re.compile(rf"{_QUOTED}|%.*|[^\s%]+")
_ATTRIBUTE = re.compile(rf"@attribute\s++({_QUOTED}|[^\s{{]++)\s*+(\{{.*\}}|\w+)", re.IGNORECASE)
_WEIGHT = re.compile(r"\{[\d.]+\}")
_SPECIAL_CHARACTER = re.compile("['\"%{]")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}
# What a sparse row means by leaving a cell out. For a nominal attribute, it is the first value.
_OMITTED = {"numeric": "0", "real": "0", "integer": "0", "string": "", "date": ""}


def read_arff(lines: Iterator[str], layout: FileLayout) -> Iterator[Sample]:
    stripped = enumerate(map(str.strip, lines), 1)
    content = ((number, line) for number, line in stripped if line and line[0] != "%")
    names, omitted = _read_header(content)
    roles = ColumnRoles(names, layout)
    rows = _read_rows(content, omitted)
    preview = list(islice(rows, PREVIEW_ROWS))
    examples = [row for _, row in preview]
    decimal = layout.find_decimal(roles.feature_cells(examples)) or "."
    reader = RowReader(roles, layout, len(names), decimal, examples)
    for number, row in chain(preview, rows):
        try:
            yield reader.read_cells(row)
        except ValueError as error:
            raise RowError(number, error) from None


def _read_header(content: Iterator[tuple[int, str]]) -> tuple[list[str], list[str]]:
    """Reads up to `@data`. Returns each attribute's name, and its value where a row omits it."""
    names: list[str] = []
    omitted: list[str] = []
    for number, line in content:
        if line.lower().startswith("@data"):
            return names, omitted
        if line.lower().startswith("@relation"):
            continue
        if not (match := _ATTRIBUTE.match(line)):
            raise RowError(number, "expected @relation, @attribute NAME TYPE or @data")
        name = _unquote(match[1])
        kind = match[2]
        if first := kind.startswith("{") and _CELL.match(kind[1:-1]):
            omitted.append(_unquote(first[1]))
        elif kind.lower() in _OMITTED:
            omitted.append(_OMITTED[kind.lower()])
        else:
            raise RowError(number, f"cannot read {name!r}, an attribute of type {kind[:40]!r}")
        names.append(name)
    raise ValueError("expected an ARFF header that ends in @data")


def _read_rows(
    content: Iterator[tuple[int, str]], omitted: list[str]
) -> Iterator[tuple[int, list[str]]]:
    """Yields the line number and the cells of each row, without an instance weight."""
    for number, line in content:
        try:
            row = _split_sparse(line, omitted) if line[0] == "{" else _split_dense(line)
        except ValueError as error:
            raise RowError(number, error) from None
        has_weight = len(row) > len(omitted) and _WEIGHT.fullmatch(row[-1])
        yield number, row[:-1] if has_weight else row


def _split_dense(line: str) -> list[str]:
    if "," in line and not _SPECIAL_CHARACTER.search(line):
        cells = line.split(",")
        return list(map(_unquote, cells)) if "?" in line else cells
    words = [word for word in _WORD.findall(line) if word[0] != "%"]
    if not any("," in word for word in words if word[0] not in "'\"") and len(words) > 1:
        return list(map(_unquote, words))  # separated by spaces or tabs
    cells = []
    at = 0
    while match := _CELL.match(line, at):
        cells.append(_unquote(match[1]))
        if match[2] != ",":
            return cells
        at = match.end()
    raise ValueError("a quote is out of place or left open")


def _split_sparse(line: str, omitted: list[str]) -> list[str]:
    row = omitted.copy()
    at = 1
    while match := _SPARSE_CELL.match(line, at):
        if (position := int(match[1])) >= len(row):
            raise ValueError(f"the index {position} is past the header's {len(row)} attributes")
        row[position] = _unquote(match[2])
        at = match.end()
        if match[3] == "}":
            return row
    if not line[at:].lstrip().startswith("}"):
        raise ValueError("expected a sparse row such as {0 1.5, 3 yes}")
    return row


def _unquote(word: str) -> str:
    if not word.startswith(("'", '"')):
        return "" if word.strip() == "?" else word.strip()  # missing, even for a category
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), word[1:-1])
