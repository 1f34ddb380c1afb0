"""Folders, globs, compression, and files that disagree."""

import gzip
import os
import threading
from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest

import pystore as ps
from pystore.files.formats import Format


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)

    return write


def test_types_hold_the_values_of_every_file(folder, read_paths):
    folder(
        {
            "a.csv": "n,code,at,big,late\n1,1.50,2024-03-01,1,\n",
            "b.csv": f"CODE;N;At;big;late\n007;2,5;02.03.2024 10:00;{'9' * 20};5\n",
        }
    )
    assert read_paths("a.csv", "b.csv").to_pydict() == {
        "n": [1.0, 2.5],
        "code": ["1.50", "007"],
        "at": [datetime(2024, 3, 1), datetime(2024, 3, 2, 10)],
        "big": [Decimal(1), Decimal("9" * 20)],
        "late": [None, 5],
    }


def test_formats_can_be_mixed(folder, read_paths):
    folder({"a.csv": "n\n1\n", "b.jsonl": '{"n": 2, "s": "x"}'})
    pq.write_table(pa.table({"n": pa.array([3], pa.int8())}), "c.parquet")
    assert read_paths(".").to_pydict() == {"n": [1, 2, 3], "s": [None, "x", None]}


def test_a_folder_is_read_in_order_and_what_is_left_out_is_reported(folder, read_paths, notes):
    names = ["in/b.csv", "in/a/z.CSV", "in/.hidden.csv", "in/_tmp/c.csv", "in/README.txt"]
    folder({name: f"name\n{name}\n" for name in names})
    assert read_paths("in")["name"].to_pylist() == ["in/a/z.CSV", "in/b.csv"]
    assert notes == ["in/README.txt: left out, since its name is not that of a data file"]


def test_a_file_named_twice_is_read_once(folder, read_paths):
    folder({"in/a.csv": "n\n1\n", "in/deep/b.csv": "n\n2\n", "in/[c].csv": "n\n3\n"})
    assert read_paths("in/[c].csv", "in/**/*.csv", "./in/a.csv")["n"].to_pylist() == [3, 1, 2]


def test_folders_named_for_a_value_give_its_column(folder, read_paths):
    rows = pa.table({"n": [1, 2], "day": [date(2024, 3, 1), None], "code": ["007", "a/b"]})
    pyarrow.dataset.write_dataset(
        rows, "out", format="parquet", partitioning=["day", "code"], partitioning_flavor="hive"
    )
    assert read_paths("out").sort_by("n") == rows


@pytest.mark.parametrize("name", ["missing.csv", "*.csv", "."])
def test_nothing_to_read_is_an_error(folder, read_paths, name):
    with pytest.raises(ps.NotFoundError):
        read_paths(name)


def test_an_unknown_kind_of_file_needs_its_format(folder, read_paths):
    folder({"a.txt": "n\n1\n"})
    with pytest.raises(ps.SchemaError, match="a.txt: .*--format"):
        read_paths("a.txt")
    assert read_paths("a.txt", format=Format.CSV)["n"].to_pylist() == [1]


@pytest.mark.parametrize("name", ["a.parquet", "a.arrow", "a.csv.gz", "a.csv.xz", "a.jsonl.zst"])
def test_a_file_that_is_not_what_its_name_says_is_an_error(folder, read_paths, name):
    folder({name: "n\n" + "1\n" * 20})
    with pytest.raises(ps.SchemaError, match=f"{name}: cannot be read"):
        read_paths(name)


def test_a_compressed_file_cut_short_is_an_error(read):
    whole = gzip.compress("".join(f"{n}\n" for n in ["n", *range(100)]).encode())
    with pytest.raises(ps.SchemaError, match="cannot be read"):
        read(whole[:-30], "rows.csv.gz")


def test_a_pipe_can_be_read(folder, read_paths, tmp_path):
    os.mkfifo("pipe")
    writer = threading.Thread(target=(tmp_path / "pipe").write_text, args=["n\n1\n2.5\n"])
    writer.start()
    assert read_paths("pipe")["n"].to_pylist() == [1.0, 2.5]
    writer.join()


def test_an_arrow_stream_can_be_read(folder, read_paths):
    rows = pa.table({"n": [1, 2]})
    with pa.ipc.new_stream("a.arrows", rows.schema) as writer:
        writer.write(rows)
    assert read_paths("a.arrows") == rows
