import csv
import gzip
import json
import tracemalloc
from collections import deque
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import parquet

from icsl_stream.errors import IcslError
from icsl_stream.evaluation.files.sample_file import SampleFile
from icsl_stream.evaluation.samples import Sample


def write_csv(file, rows):
    writer = csv.DictWriter(file, list(rows[0]))
    writer.writeheader()
    writer.writerows(rows)


def write_json_lines(file, rows):
    file.writelines(json.dumps(row) + "\n" for row in rows)


def write_events(file, rows):
    events = []
    for number, row in enumerate(rows):
        features = {name: value for name, value in row.items() if name != "label"}
        events.append({"stream": "s", "id": number, "label": row["label"], "features": features})
    write_json_lines(file, events)


def arff_cell(value):
    if isinstance(value, str):
        return "'" + value.replace("\\", "\\\\").replace("'", "\\'").replace("\n", "\\n") + "'"
    return "?" if value is None else str(value)


def write_arff(file, rows, sparse=False):
    file.write("@relation r\n" + "".join(f"@attribute {n} numeric\n" for n in rows[0]) + "@data\n")
    for row in rows:
        cells = list(map(arff_cell, row.values()))
        pairs = ", ".join(f"{at} {cell}" for at, cell in enumerate(cells) if cell != "0")
        file.write(f"{{{pairs}}}\n" if sparse else ",".join(cells) + "\n")


WRITERS = {
    "rows.csv": write_csv,
    "rows.jsonl": write_json_lines,
    "events.NDJSON.gz": write_events,
    "dense.arff": write_arff,
    "sparse.arff.gz": lambda file, rows: write_arff(file, rows, sparse=True),
    "rows.parquet": None,
}


def saved(path, rows):
    if writer := WRITERS[path.name]:
        opener = gzip.open if path.suffix == ".gz" else open
        with opener(path, "wt", encoding="utf-8", newline="") as file:
            writer(file, rows)
    else:
        parquet.write_table(pa.Table.from_pylist(rows), path, row_group_size=5000)
    return SampleFile(path)


def read(path, content, **options):
    if isinstance(content, str):
        path.write_text(content, "utf-8")
    else:
        parquet.write_table(pa.table(content), path)
    return list(SampleFile(path, **options))


WORDS = st.sampled_from(["Faro", "FARO", "12", "N/A", "$5", "{1}"]) | st.text(
    "aé ,'\"%\\\n}", max_size=5
)
ROW = st.fixed_dictionaries(
    {
        "x": st.none() | st.floats(),
        "n": st.none() | st.integers(-(2**63), 2**63 - 1),
        "flag": st.none() | st.booleans(),
        "word": st.none() | WORDS,
        "k": st.integers(0, 2),
        "label": st.sampled_from([None, "up", "Up", "on time", "1", "it's"]),
    }
).map(lambda row: dict(sorted(row.items())))


@settings(max_examples=50)
@given(st.lists(ROW, min_size=1, max_size=12))
def test_a_table_reads_the_same_in_every_format(tmp_path_factory, rows):
    folder = tmp_path_factory.mktemp("table")
    first, *others = (list(saved(folder / name, rows)) for name in WRITERS)
    assert [sample.features["k"] for sample in first] == [row["k"] for row in rows]
    assert others == [first] * len(others)


@pytest.mark.parametrize("name", WRITERS)
def test_rows_are_counted_and_memory_does_not_grow_with_them(tmp_path, monkeypatch, name):
    monkeypatch.setattr("icsl_stream.evaluation.files.parquet.BATCH_CELLS", 3000)
    peaks = []
    for count in (4000, 12_000):
        file = saved(tmp_path / name, [{"x": n / 7, "label": "a" * 30} for n in range(count)])
        assert count <= file.count_rows() < count + 5
        tracemalloc.start()
        deque(file, maxlen=0)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 400_000


def test_json_lines_with_nesting_gaps_and_the_last_key_as_label(tmp_path):
    content = """\ufeff{"a": NaN, "y": 1.0}

        {"a": -Infinity, "card": {"on": true, "tags": ["Red", "2"]}, "y": true}
        {"card": {"tags": ["RED"]}}"""
    assert read(tmp_path / "rows.jsonl", content) == [
        Sample({}, "1"),
        Sample({"card.on": 1, "card.tags.0": "Red", "card.tags.1": 2}, "true"),
        Sample({"card.tags.0": "RED"}, None),
    ]


def test_an_event_s_columns_are_found_outside_its_features_and_inside(tmp_path):
    content = '{"id": 7, "label": "a", "features": {"at": 5, "id": 1, "label": 2}}'
    found = read(tmp_path / "events.jsonl", content, id_column="id", time_column="at")
    assert found == [Sample({"id": 1, "label": 2}, "a", "7", 5)]


def test_arff_as_weka_moa_and_people_write_it(tmp_path):
    content = """% a comment
        @RELATION 'pay ments'
        @Attribute 'the amount'\tREAL % in euros
        @attribute city{'New York', Faro}
        @attribute note STRING
        @attribute day date "yyyy-MM-dd HH:mm"
        @attribute class {no,yes}
        @DATA
        1.5, 'New York', "5% \\"off\\", now", '1970-01-01 00:01', yes % it's a comment
        % another
        ?,Faro,?,1970-01-02,?,
        2\tFaro\t'a, b'\t1970-01-02\tno
        3,Faro,x,1970-01-02,no,{0.5}
        {3 1970-01-02}, {2}
    """
    assert read(tmp_path / "rows.arff", content, time_column="day") == [
        Sample({"the amount": 1.5, "city": "New York", "note": '5% "off", now'}, "yes", None, 60),
        Sample({"city": "Faro"}, None, None, 86_400),
        Sample({"the amount": 2, "city": "Faro", "note": "a, b"}, "no", None, 86_400),
        Sample({"the amount": 3, "city": "Faro", "note": "x"}, "no", None, 86_400),
        Sample({"the amount": 0, "city": "New York"}, "no", None, 86_400),
    ]


def test_parquet_s_column_types(tmp_path):
    columns = {
        "city": pa.array(["Faro", None]).dictionary_encode(),
        "price": [Decimal("1.25"), None],
        "single": pa.array([0.1, float("nan")], pa.float32()),
        "half": pa.array([0.5, None], pa.float16()),
        "day": [date(2024, 1, 31), None],
        "took": [timedelta(minutes=1), None],
        "raw": [b"\xffa", None],
        "card": [{"on": True, "limits": [Decimal("2.0")]}, None],
        "tags": pa.array([[(1, "x")], None], pa.map_(pa.int8(), pa.string())),
        "at": pa.array(
            [datetime(1970, 1, 1, 0, 1, tzinfo=UTC)] * 2, pa.timestamp("ns", "Asia/Tokyo")
        ),
        "label": [True, None],
    }
    features = {"city": "Faro", "price": 1.25, "single": 0.1, "half": 0.5, "day": "2024-01-31"}
    features |= {"took": 60, "raw": "\\xffa", "card.on": 1, "card.limits.0": 2, "tags.1": "x"}
    assert read(tmp_path / "rows.parquet", columns, time_column="at") == [
        Sample(features, "true", None, 60),
        Sample({}, None, None, 60),
    ]


def test_a_parquet_time_out_of_range_is_a_gap_at_any_depth(tmp_path):
    times, far = pa.timestamp("ms"), 2**63 - 1
    columns = {
        "at": pa.array([far, 0], times),
        "zoned": pa.array([-far, None], pa.timestamp("us", "Asia/Tokyo")),
        "day": pa.array([2**31 - 1, None], pa.date32()),
        "took": pa.array([far, None], pa.duration("s")),
        "list": pa.array([[far, 0], None], pa.list_(times)),
        "card": pa.array([{"ends": far, "n": 1}, None], pa.struct({"ends": times, "n": pa.int8()})),
        "map": pa.array([[("a", far), ("b", 0)], None], pa.map_(pa.string(), times)),
        "label": ["a", "b"],
    }
    start = "1970-01-01 00:00:00"
    assert [sample.features for sample in read(tmp_path / "rows.parquet", columns)] == [
        {"list.1": start, "card.n": 1, "map.b": start},
        {"at": start},
    ]


@pytest.mark.parametrize("index_name", [None, "key"])
def test_a_data_frame_s_index_is_no_feature_but_can_be_the_id(tmp_path, index_name):
    path = tmp_path / "frame.parquet"
    pd.DataFrame({"x": [1], "y": ["a"]}, pd.Index(["k"], name=index_name)).to_parquet(path)
    assert list(SampleFile(path)) == [Sample({"x": 1}, "a")]
    assert next(iter(SampleFile(path, id_column=index_name))).id == (index_name and "k")


RECORD = '{"x": 1, "label": "a"}\n'
EVENT = '{"stream": "s", "features": {"x": 1}, "label": "a"}\n'
HEADER = "@attribute x real\n@attribute y {a,b}\n@data\n"


@pytest.mark.parametrize(
    ("suffix", "content", "message"),
    [
        ("jsonl", RECORD + '{"x": 1,}', "line 2: .*not valid JSON.* at column"),
        ("json", f"[{RECORD.strip()}]", "the file is a JSON array"),
        ("json", "[" + f"{RECORD.strip()}," * 60_000 + "{}]", "the file is a JSON array"),
        ("txt", f"\ufeff[\n  {RECORD}]", "the file is a JSON array"),
        ("jsonl", RECORD + '{"x": 1, "label": [1]}', "line 2: 'label' holds an object or a list"),
        ("jsonl", RECORD + '{"x":' * 20 + "1" + "}" * 20, "line 2: .*limit of 16 levels"),
        ("jsonl", RECORD + "[" * 100_000, "line 2: .*nested too deeply"),
        ("jsonl", RECORD + " " * 2_000_000, "line 2: the line is over the limit"),
        ("jsonl", '{"w": 1, "x": 1}\n' * 200 + RECORD, "line 201: a label must show in the first"),
        ("jsonl", EVENT + RECORD, "line 2: expected a 'features' object"),
        ("jsonl", EVENT + EVENT.replace('"s"', '"t"'), "line 2: the stream 't' follows 's'"),
        ("arff", "x,y\n1,a\n", "line 1: expected @relation"),
        ("arff", "@attribute x real\n", "ends in @data"),
        ("arff", "@attribute bag relational\n", "line 1: .*of type 'relational'"),
        ("arff", HEADER + "1,a\n1,a,2\n", "line 5: 3 cells where the header has 2"),
        ("arff", HEADER + "1,'a\n", "line 4: a quote"),
        ("arff", HEADER + "{2 1}\n", "line 4: the index 2 is past"),
        ("arff", HEADER + "{0 1\n", "line 4: expected a sparse row"),
        ("parquet", "x,y\n1,a\n", "cannot read it as Parquet"),
        ("parquet", {"x": [1, 2], "label": ["a", "b" * 300]}, "row 2: .*at most 256"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_a_bad_file_gets_a_message_that_names_the_cause(tmp_path, suffix, content, message):
    with pytest.raises(IcslError, match=message):
        read(tmp_path / f"rows.{suffix}", content)
