import random

import pytest

from icsl_stream.errors import RetriableError
from icsl_stream.worker.state.table import StateTable

CONTENTS = {b"k%05d" % number: random.Random(number).randbytes(50) for number in range(3000)}


def overwrite(file):
    with file.open("r+b") as opened:
        opened.seek(file.stat().st_size // 3)
        opened.write(b"\xff" * 20)


DAMAGE = {
    "overwritten": overwrite,
    "cut": lambda file: file.write_bytes(file.read_bytes()[: file.stat().st_size // 2]),
    "removed": lambda file: file.unlink(),
}
READINGS = {
    "scan": lambda table: dict(table.scan(b"k")),
    "get": lambda table: {key: value for key in CONTENTS if (value := table.get(key))},
}


@pytest.mark.parametrize("read", READINGS.values(), ids=READINGS)
@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
@pytest.mark.parametrize("name", ["*.sst", "MANIFEST-*", "CURRENT", "OPTIONS-*", "*.json"])
def test_a_damaged_table_reads_as_whole_or_as_empty(tmp_path, name, damage, read):
    path = tmp_path / "0"
    table = StateTable(path)
    table.write(CONTENTS)
    table.close()
    damage(max(path.glob(name)))
    try:
        found = read(StateTable(path))
    except RetriableError:
        found = read(StateTable(path))
    assert found in ({}, CONTENTS)
    assert name != "*.sst" or found == {}


def test_a_table_that_is_in_use_is_left_alone(tmp_path):
    table = StateTable(tmp_path / "0")
    table.write(CONTENTS)
    with pytest.raises(RetriableError, match="its own data_dir"):
        StateTable(tmp_path / "0")
    table.close()
    assert dict(StateTable(tmp_path / "0").scan(b"k")) == CONTENTS
