import csv
import errno

import polars as pl
import pytest

import rareratio as rr
from rareratio.files.writing import check_outputs, replacing, write_table


@pytest.mark.parametrize(
    ("failure", "seen"),
    [
        (OSError(errno.ENOSPC, "No space left"), rr.InputError),
        (KeyboardInterrupt(), KeyboardInterrupt),
    ],
)
def test_a_failed_write_leaves_the_old_file_whole(tmp_path, failure, seen):
    path = tmp_path / "model.json"
    path.write_text("old")

    def write():
        with replacing(path) as file:
            file.write(b"half of the new")
            raise failure

    with pytest.raises(seen):
        write()
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_a_private_file_stays_private(tmp_path):
    path = tmp_path / "weights.csv"
    path.touch(0o600)
    write_table(path, [pl.DataFrame({"a": [1]})])
    assert path.stat().st_mode & 0o777 == 0o600


def test_an_input_is_safe_under_any_name(tmp_path):
    (tmp_path / "data.csv").write_text("a")
    (tmp_path / "link.csv").symlink_to("data.csv")
    with pytest.raises(rr.InputError, match="overwrite an input"):
        check_outputs([tmp_path / "link.csv"], [tmp_path / "data.csv"])


def test_text_cannot_become_a_formula_but_numbers_stay_numbers(tmp_path):
    cells = ["=1+1", "@SUM(A1)", "-2+3", " +cmd", "-3.5", "-1e-5", "-", "007"]
    write_table(tmp_path / "t.csv", [pl.DataFrame({"=name": cells})])
    with (tmp_path / "t.csv").open() as file:
        written = [row[0] for row in csv.reader(file)]
    assert written == ["'=name", *("'" + cell for cell in cells[:4]), *cells[4:]]


@pytest.mark.parametrize("name", ["t.csv", "t.tsv", "t.csv.gz", "t.parquet"])
def test_blocks_come_back_in_order(tmp_path, name):
    table = pl.DataFrame(
        {"id": ["007", "08", "9"], "地域": ["東京", None, "a,b"], "x": [0.1, -2.5, 3]}
    )
    write_table(tmp_path / name, [table[:1], table[1:]])
    assert rr.read_table(tmp_path / name).equals(table)
    assert [path.name for path in tmp_path.iterdir()] == [name]
