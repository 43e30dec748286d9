import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

from icsl_stream.errors import IcslError
from icsl_stream.evaluation.files.sample_file import SampleFile
from icsl_stream.evaluation.samples import Sample
from icsl_stream.features.values import read_text
from icsl_stream.settings import Settings

CLEAN = "amount,city,label\n1234.5,Évora,fraud\n-2,Évora,fraud\n,Faro,ok\n"
EXPECTED = [
    Sample({"amount": 1234.5, "city": "Évora"}, "fraud"),
    Sample({"amount": -2, "city": "Évora"}, "fraud"),
    Sample({"city": "Faro"}, "ok"),
]
SAVED_AS = {
    "clean": CLEAN,
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "classic mac": CLEAN.replace("\n", "\r"),
    "all quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", " , "),
    "decimal comma": CLEAN.replace(",", ";").replace("1234.5", "1.234,5"),
    "currency": CLEAN.replace("1234.5", '"$1,234.50"').replace("-2", "($2)"),
    "other digits and spaces": CLEAN.replace("1234.5", "\uff11\u00a0234\uff0e5"),
    "title": "Payments, March\n\n" + CLEAN,
    "padded title": "Payments,,\n,,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,\n"),
    "units and totals": CLEAN.replace("label\n", "label\nEUR,,\n") + "Total,,\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "letter case": CLEAN.replace("-2,Évora,fraud", "-2,Évora,Fraud."),
    "spreadsheet error": CLEAN.replace("\n,Faro", "\n#DIV/0!,Faro"),
    "label first": "LABEL,amount,city\nfraud,1234.5,Évora\nfraud,-2,Évora\nok,,Faro",
    "label last, by another name": CLEAN.replace("label", "outcome"),
    "data frame index": ",amount,city,label\n0,1234.5,Évora,fraud\n1,-2,Évora,fraud\n2,,Faro,ok\n",
    "index saved twice": "Unnamed: 0," + CLEAN.replace("\n", "\n7,").removesuffix("7,"),
    "joined files": CLEAN.replace("\n,Faro", "\namount,city,label\n,Faro"),
}


def read(tmp_path, content, name="rows.csv", **options):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return list(SampleFile(tmp_path / name, **options))


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, form):
    assert read(tmp_path, SAVED_AS[form]) == EXPECTED


def test_gzip(tmp_path):
    assert read(tmp_path, gzip.compress(CLEAN.encode()), "rows.CSV.GZ") == EXPECTED
    with pytest.raises(IcslError, match="cannot read"):
        read(tmp_path, gzip.compress(CLEAN.encode())[:-9], "cut.csv.gz")


def test_named_columns_a_limit_and_a_row_with_no_label(tmp_path):
    content = "Y,key,x\nyes,k1,1\n,k2,2\nno,k3,3\n"
    found = read(tmp_path, content, label_column="y", id_column="key", limit=2)
    assert found == [Sample({"x": 1}, "yes", "k1"), Sample({"x": 2}, None, "k2")]


ODD_CELLS = [
    "",
    " 7 ",
    "-0",
    "007",
    "+1",
    ".5",
    "1e30",
    "1e999",
    "nan",
    "true",
    "null",
    "[1]",
    "1]",
]
CELLS = st.sampled_from(ODD_CELLS) | st.floats().map(repr) | st.integers().map(str)


@given(st.lists(CELLS, min_size=3, max_size=3), st.sampled_from(",;\t"), st.booleans())
def test_the_fast_path_for_numbers_reads_as_a_cell_at_a_time(
    tmp_path_factory, cells, separator, quoted
):
    rows = [["city", *"abc", "label"], *[["Faro", "1", "2.5", "3", "ok"]] * 10]
    rows.append(["Faro", *cells, '"ok"' if quoted else "ok"])
    content = "\n".join(map(separator.join, rows))
    values = zip("abc", (read_text(cell) for cell in cells), strict=True)
    expected = {"city": "Faro"} | {name: value for name, value in values if value is not None}
    assert read(tmp_path_factory.mktemp("rows"), content)[-1] == Sample(expected, "ok")


def test_numeric_rows_that_hold_no_data_are_skipped(tmp_path):
    content = "name,0,1,label\n" + "x,1.5,2,a\n" * 10 + "name,0,1,label\nTotal,15,20,\n"
    assert read(tmp_path, content) == [Sample({"name": "x", "0": 1.5, "1": 2}, "a")] * 10


def test_an_ambiguous_number_needs_the_decimal_mark(tmp_path):
    content = "x;label\n1.234;a\n"
    with pytest.raises(IcslError, match=r"line 2: '1\.234' is ambiguous.*--decimal"):
        read(tmp_path, content)
    assert [read(tmp_path, content, decimal=mark)[0].features["x"] for mark in ".,"] == [
        1.234,
        1234,
    ]


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("rows.csv", "x;label\n1,5;a\n", {}),
        ("rows.csv", "x;label\n" + "1;a\n" * 300 + "1,5;a\n", {}),
        ("rows.csv", "x;label\n1,500;a\n", {"decimal": ","}),
        ("rows.jsonl", '{"x": {"y": "1,5"}, "label": "a"}', {}),
    ],
    ids=range(4),
)
def test_a_file_with_decimal_commas_names_the_workers_setting_once(
    tmp_path, caplog, name, content, options
):
    with_setting = read(tmp_path, content, name, settings=Settings(events={"decimal": ","}))
    assert not caplog.messages
    file = SampleFile(tmp_path / name, **options)
    assert list(file) == list(file) == with_setting
    assert list(with_setting[-1].features.values()) == [1.5]
    assert len(caplog.messages) == 1
    assert 'events.decimal = ","' in caplog.text


def test_a_column_that_the_settings_miss_by_its_letter_case_is_named(tmp_path, caplog):
    settings = Settings(events={"ignore": "card"})
    assert read(tmp_path, "Card,label\n41,a\n", settings=settings)[0].features == {"Card": 41}
    assert "does not apply to 'Card'" in caplog.text


def test_codes_and_ignored_columns_have_no_say_in_the_decimal_mark(tmp_path, caplog):
    settings = Settings(events={"categories": "size", "ignore": "note"})
    content = 'size,note,x,label\n"1,5","2,5","1,200",a\n'
    assert read(tmp_path, content, settings=settings)[0].features == {"size": "1,5", "x": 1200}
    assert not caplog.messages


@pytest.mark.parametrize(
    "content",
    [
        "green,3,3,0\nblue,7,2,1\nred,1,3,0\n",
        "u1,34,NA,stays\nu2,51,7,leaves\nu3,28,2,stays\n",
        "u1,3.5,stays\n",
        "round,red,safe\nflat,red,toxic\nround,brown,safe\n",
    ],
)
def test_a_first_row_of_data_is_refused_and_shown(tmp_path, content):
    with pytest.raises(IcslError, match=f"no header.*'{content.partition(',')[0]}', "):
        read(tmp_path, content)


@pytest.mark.parametrize(
    ("content", "shown"),
    [
        ("oval,red,safe\nflat,red,toxic\nround,brown,safe\n", "'oval', 'red', 'safe'"),
        ("shop,2023,2024,closed\nFaro,5,7,no\n", "'shop', '2023', '2024', 'closed'"),
        ("shape,colour,label\nflat,red,toxic\n", None),
        ("400.5,401.5,label\n0.1,0.2,a\n", None),
        ("amount,fraud\n5,fraud\n7,ok\n", None),
    ],
)
def test_a_header_that_could_be_data_is_shown(tmp_path, caplog, content, shown):
    assert len(read(tmp_path, content)) == content.count("\n") - 1
    assert [text.partition("header: ")[2] for text in caplog.messages] == [shown] * bool(shown)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("just text\n", "at least one feature"),
        ("0.5,1.5,up\n0.7,1.1,down\n", "add a header"),
        ("a,a,label\n1,2,x\n", "two columns named 'a'"),
        (CLEAN + "1,2\n", "line 5: 2 cells where the header has 3"),
        (CLEAN + "1,2,3,4\n", "line 5: 4 cells"),
        (CLEAN + '1,x,"open\n2,y,ok\n', "line 5: .*quote"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        ((CLEAN + "1,a,b\n" * 5000).encode() + b"1,\xe9,b\n", "line 5005: this is not UTF-8"),
        (CLEAN.encode("utf-16-le").replace(b"\xc9", b"E"), "line 1: this is not UTF-8"),
        (CLEAN + '1,"two\nlines",ok\n1,2\n', "line 7: 2 cells"),
        (CLEAN + "1," * 600_000, "line 5: the line is over the limit"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_a_bad_file_gets_a_message_that_names_the_cause(tmp_path, content, message):
    with pytest.raises(IcslError, match=message):
        read(tmp_path, content)
