from datetime import timedelta
from pathlib import Path

import pytest

from icsl_stream.errors import IcslError
from icsl_stream.evaluation.export_file import write_export
from icsl_stream.evaluation.files.sample_file import SampleFile
from icsl_stream.evaluation.import_file import CHUNK_ROWS, ImportFile, delayed, in_chunks
from icsl_stream.features.classes import Classes
from icsl_stream.messages.commands import PastRow
from icsl_stream.settings import Settings

EXPORT = Path(__file__).parent / "formats/export-version-1.jsonl"  # never to be regenerated


def rows_of(path, default_label=None, **settings):
    history = ImportFile(SampleFile(path, settings=Settings(**settings)), default_label)
    history.check(history, Classes([], 100))
    return list(history)


def test_an_export_keeps_the_types_of_its_ids_and_labels():
    first, second, third = rows_of(EXPORT, events={"ignore": "country", "categories": "zip"})
    assert first == PastRow(17, 0, {"amount": 41.5, "zip": "#4011"})
    assert (second.id, second.label) == ("t-18", "n/a")
    assert third.label is True
    assert third.id.endswith("-2")


def test_an_export_that_was_saved_again_reads_the_same(tmp_path):
    text = EXPORT.read_text().replace("{}", '{"gap": NaN}').replace('export":1', 'export": 1.0')
    (again := tmp_path / "again.jsonl").write_text(text.replace("\n", "\r\n\r\n"), "utf-8-sig")
    assert rows_of(again)[:2] == rows_of(EXPORT)[:2]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('export":1', 'export":2', "has format version 2"),
        (',"label":true', "", "line 3: .*`label`"),
        ('"t-18"', '" "', "the field 'id' must be"),
    ],
)
def test_a_bad_export_is_refused_with_its_cause(tmp_path, old, new, cause):
    (bad := tmp_path / "bad.jsonl").write_text(EXPORT.read_text().replace(old, new))
    with pytest.raises(IcslError, match=cause):
        rows_of(bad)


def test_a_blank_label_is_skipped_or_the_default(tmp_path):
    (file := tmp_path / "history.csv").write_text("a,label\n1,\n2,fraud\n")
    assert [row.label for row in rows_of(file)] == ["fraud"]
    assert [row.label for row in rows_of(file, "genuine")] == ["genuine", "fraud"]


def test_chunks_fit_a_command_and_a_row_that_cannot_is_named():
    narrow, wide = PastRow(1, "a", {}), PastRow(2, "a", {"text": "x" * 100_000})
    assert list(map(len, in_chunks([narrow] * (CHUNK_ROWS + 1) + [wide] * 3))) == [CHUNK_ROWS, 3, 1]
    with pytest.raises(IcslError, match="the row 3 is over the limit"):
        list(in_chunks([PastRow(3, "a", {"text": "x" * 300_000})]))


def parts(rows, delay):
    sent = delayed(rows, delay)
    return [
        ("e" * (row.features is not None) + "l" * (row.label is not None), row.id) for row in sent
    ]


def test_labels_follow_their_rows_by_the_delay():
    rows = [PastRow(number, "a", {}, 1000 * number) for number in range(3)]
    late = [("e", 0), ("e", 1), ("l", 0), ("e", 2), ("l", 1), ("l", 2)]
    assert parts(rows, 1) == parts(rows, timedelta(seconds=2)) == late


def test_an_export_keeps_times_delays_and_which_rows_were_selected(tmp_path):
    rows = [PastRow("a", 1, {"x": 1}, 1_700_000_000_123, True, 40), PastRow("b", 0, {"x": 2})]
    with (path := tmp_path / "rows.jsonl").open("wb") as file:
        write_export(rows, file)
    assert list(ImportFile(SampleFile(path), None)) == rows
