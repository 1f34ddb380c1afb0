from datetime import date
from decimal import Decimal
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import pystore as ps

UNIQUE = ("--key", "id", "--model", "unique")


def test_it_creates_the_table_and_prints_the_types(cli):
    printed = cli.load("id,zip,day\n1,0150,2024-03-01\n")
    assert [line.split() for line in printed.splitlines()[-3:]] == [
        ["id", "int64"],
        ["zip", "string"],
        ["day", "date32[day]"],
    ]
    with ps.open("db") as db:
        assert db.table("t").scan().to_pylist() == [
            {"id": 1, "zip": "0150", "day": date(2024, 3, 1)}
        ]


def test_it_adds_to_a_table_in_the_types_that_the_table_has(cli):
    cli.load("id,zip,price\n1,0150,1.5\n")
    cli.load("PRICE;Zip;ID\n2;1.50;2\n")
    assert cli.rows() == ["1,0150,1.5", "2,1.50,2.0"]


def test_many_files_are_one_commit(cli):
    cli.load("n\n0\n")
    for number in range(1, 4):
        Path(f"part{number}.csv").write_text(f"n\n{number}\n")
    with ps.open("db") as db:
        before = db.table("t").history()
        assert "3 rows from 3 files" in cli("import", "db", "t", "part*.csv")
        assert len(db.table("t").history()) == len(before) + 1


def test_a_unique_table_keeps_the_newest_row_of_a_key(cli):
    cli.load("id,v,seen\n1,a,5\n2,b,5\n", *UNIQUE, "--sequence", "seen")
    cli.load("id,v,seen\n1,old,4\n2,new,6\n", *UNIQUE)
    assert cli.rows() == ["1,a,5", "2,new,6"]


def test_an_aggregate_table_folds(cli):
    options = ("--key", "page", "--model", "aggregate", "--aggregate", "hits=sum,last=max")
    cli.load("page,hits,last\na,1,3\na,2,1\n", *options)
    cli.load("page,hits,last\na,4,2\n", *options)
    assert cli.rows() == ["a,7,3"]


def test_a_missing_column_cannot_blank_stored_values(cli):
    cli.load("id,a,b\n1,x,y\n", *UNIQUE)
    Path("more.csv").write_text("id,a\n1,z\n")
    assert "'b'" in cli.fails("import", "db", "t", "more.csv")
    cli("import", "db", "t", "more.csv", "--partial")
    assert cli.rows() == ["1,z,y"]


def test_replace_where(cli):
    cli.load("month,n\n1,10\n2,20\n2,21\n")
    cli.load("month,n\n2,22\n", "--replace-where", "month = 2")
    cli.fails("import", "db", "t", "rows.csv", "--replace-where", "month = 1")
    assert cli.rows() == ["1,10", "2,22"]


def test_a_label_makes_a_repeat_harmless(cli):
    cli.load("n\n1\n", "--label", "march")
    assert "Nothing changed" in cli.load("n\n1\n", "--label", "march")
    assert cli.rows() == ["1"]


def test_types_and_indexes_can_be_chosen(cli):
    cli.load("id,price\n1,19.90\n", "--type", "id=string,price=decimal(9,2)", "--index", "id=bloom")
    with ps.open("db") as db:
        assert db.table("t").scan().to_pylist() == [{"id": "1", "price": Decimal("19.90")}]
        assert db.table("t").info().columns["id"].index == "bloom"


def test_a_file_without_a_header_follows_the_order_of_the_table(cli):
    cli.load("id,city\n1,Oslo\n")
    cli.load("2\tLima\n", "--no-header", "--separator", "tab")
    assert cli.rows() == ["1,Oslo", "2,Lima"]


def test_a_folder_adds_no_column_to_a_table_that_exists(cli):
    cli.load("n\n1\n")
    Path("batch=7").mkdir()
    Path("batch=7/a.csv").write_text("n\n2\n")
    assert "batch=..." in cli.run("import", "db", "t", "batch=7").err
    assert cli.rows() == ["1", "2"]


def test_a_frame_survives_parquet_in_and_out(cli):
    frame = pd.DataFrame(
        {"c": pd.Categorical(["x", "y"]), "n": pd.array([1, None], "Int16"), "l": [[1], []]},
        pd.Index([5, 7], name="id"),
    )
    frame.to_parquet("in.parquet")
    cli("import", "db", "t", "in.parquet")
    cli("export", "db", "t", "out.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet"), pd.read_parquet("in.parquet"))


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("id,n\n1,2\n3\n", (), "line 3"),
        ("id,n\n1,2\n", ("--key", "id"), "--model"),
        ("id,n\n1,2\n", ("--key", "nope", "--model", "unique"), "nope"),
        ("id,n\n1,2\n", ("--key", "id", "--model", "nope"), "nope"),
        ("id,n\n1,2\n", ("--type", "nope=int8"), "nope"),
        ("id,n\n1,2\n", ("--type", "n=nope"), "nope"),
        ("id,n\n1,2\n", ("--type", "n"), "COLUMN=VALUE"),
        ("id,n\n1,2\n", ("--encoding", "nope"), "nope"),
        ("id,n\n1,2\n", ("--separator", "ab"), "--separator"),
        ("id,n\n1,2\n", ("--memory-limit", "lots"), "lots"),
        ("id,n\n1,2\n", ("missing.csv",), "missing.csv"),
    ],
)
def test_bad_input_creates_nothing(cli, text, options, cause):
    Path("rows.csv").write_text(text)
    assert cause in cli.fails("import", "db", "t", "rows.csv", *options)
    assert not Path("db").exists()


def test_a_failed_write_leaves_no_table(cli):
    Path("rows.csv").write_text("id,n\n1,2\n,3\n")
    assert "'id'" in cli.fails("import", "db", "t", "rows.csv", *UNIQUE)
    with ps.open("db") as db:
        assert db.tables() == []


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("id,n\n2,2\n3,x\n", (), "bad.csv: column 'n': 'x' on line 3"),
        ("id,n\n2,2\n3,2.5\n", (), "2.5"),
        ("id,n,extra\n2,2,2\n", (), "bad.csv: table 't' has no column 'extra'"),
        ("id,n\n2,2\n", ("--key", "n", "--model", "unique"), "the key is id, not n"),
        ("id,n\n2,2\n", ("--type", "n=string"), "the type of 'n' is int64, not string"),
    ],
)
def test_one_bad_file_leaves_the_table_as_it_was(cli, text, options, cause):
    cli.load("id,n\n1,1\n", *UNIQUE)
    Path("good.csv").write_text("id,n\n9,9\n")
    Path("bad.csv").write_text(text)
    assert cause in cli.fails("import", "db", "t", "good.csv", "bad.csv", *options)
    assert cli.rows() == ["1,1"]


def test_a_value_that_does_not_fit_is_traced_to_its_file(cli):
    cli.load("n\n1\n", "--type", "n=int8")
    pq.write_table(pa.table({"n": [2, 3]}), "good.parquet")
    pq.write_table(pa.table({"n": [4, 300]}), "bad.parquet")
    line = cli.fails("import", "db", "t", "good.parquet", "bad.parquet", "rows.csv")
    assert "bad.parquet" in line
    assert "300" in line


def test_a_folder_that_is_not_a_database_is_left_alone(cli):
    Path("db").mkdir()
    Path("db/notes.txt").write_text("mine")
    Path("rows.csv").write_text("n\n1\n")
    cli.fails("import", "db", "t", "rows.csv")
    assert [path.name for path in Path("db").iterdir()] == ["notes.txt"]
