"""A cursor's life, its errors, and how much it reads."""

import datetime as dt
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pytest

import pystore as ps
from pystore.cursor import windows
from pystore.native import PAGE_ROWS
from tests.cursor.paging import numbers

COUNT = 200_000


@pytest.fixture
def table(db):
    table = db.create_table("t", {"n": "int64", "noise": "int64"}, key=["n"], model="unique")
    noise = np.random.default_rng(1).integers(0, 2**62, COUNT)
    table.write({"n": np.arange(COUNT), "noise": noise})
    return table


def test_it_reads_one_version_and_keeps_it_until_it_is_done(db, table):
    def files():
        return sum(path.stat().st_size > 10**6 for path in Path(db.path).glob("segments/**/*"))

    cursor = table.cursor(["n"])
    first = next(cursor)
    table.delete("true")
    table.vacuum(dt.timedelta(0))
    assert files() == 1
    assert numbers(first) + numbers(pa.table(cursor)) == list(range(COUNT))
    table.vacuum(dt.timedelta(0))
    assert files() == 0


def test_a_closed_cursor_keeps_its_token_and_does_not_look_finished(table):
    with table.cursor(batch_size=10) as cursor:
        next(cursor)
    assert "closed" in repr(cursor)
    with pytest.raises(ps.QueryError, match="closed"):
        next(cursor)
    assert numbers(next(table.cursor(after=cursor.token, batch_size=1))) == [10]
    assert cursor.stats.segments_read == 1


def test_after_an_error_it_goes_on_from_where_it_stood(table, monkeypatch):
    cursor = table.cursor(["n"])
    found = numbers(next(cursor)) + numbers(next(cursor))
    token = cursor.token

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(windows.Tally, "add", interrupt)
        for _ in range(2):
            with pytest.raises(KeyboardInterrupt):
                next(cursor)
            assert cursor.token == token
    assert found + numbers(pa.table(cursor)) == list(range(COUNT))


def test_threads_that_share_a_cursor_each_get_their_own_batches(table):
    cursor = table.cursor(["n"], batch_size=500)
    with ThreadPoolExecutor(4) as pool:
        parts = pool.map(lambda _: [n for batch in cursor for n in numbers(batch)], range(4))
    assert sorted(n for part in parts for n in part) == list(range(COUNT))


def test_duckdb_reads_a_cursor(table):
    connection = duckdb.connect().register("rows", table.cursor(where="n < 5000"))
    assert connection.sql("SELECT count(*), max(n) FROM rows").fetchall() == [(5000, 4999)]


def test_an_empty_table_has_no_batches(db):
    cursor = db.create_table("empty", {"n": "int64"}).cursor()
    assert (list(cursor), cursor.token, cursor.schema.names) == ([], None, ["n"])


def test_a_batch_size_beyond_the_table_gives_one_batch(table):
    assert [batch.num_rows for batch in table.cursor(batch_size=10**30)] == [COUNT]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"batch_size": 0}, ps.QueryError, "batch_size"),
        ({"batch_size": 2.5}, ps.QueryError, "batch_size"),
        ({"batch_size": True}, ps.QueryError, "batch_size"),
        ({"columns": ["nope"]}, ps.NotFoundError, "nope"),
        ({"where": "nope = 1"}, ps.NotFoundError, "nope"),
        ({"where": "n = ?"}, ps.QueryError, "(?i)parameter"),
        ({"where": "n = 1) OR (true"}, ps.QueryError, "bracket"),
        ({"order_by": "n"}, ps.QueryError, "order_by"),
    ],
)
def test_bad_arguments_raise_at_once(table, arguments, error, message):
    with pytest.raises(error, match=message):
        table.cursor(**arguments)


def test_a_full_pass_scans_each_row_once(table):
    cursor = table.cursor()
    assert cursor.stats.rows_scanned == 0
    assert sum(batch.num_rows for batch in cursor) == cursor.stats.rows_scanned == COUNT
    assert (cursor.stats.segments_read, cursor.stats.partitions_read) == (1, 1)


@pytest.mark.parametrize("where", ["n IN ?", "list_contains(?, n)"])
def test_changing_the_parameters_later_changes_nothing(table, where):
    params = [[1, 2]]
    cursor = table.cursor(where=where, params=params)
    params[0].append(3)
    assert numbers(pa.table(cursor)) == [1, 2]


def test_duckdb_gets_only_the_rows_that_the_kernels_leave(table):
    cursor = table.cursor(where="n < 100 AND md5(n::VARCHAR) <> ''")
    assert len(next(cursor)) == cursor.stats.rows_scanned == 100


@pytest.mark.parametrize("key", [[], ["n"], ["same"], ["same", "n"], ["same", "text"], ["null"]])
def test_every_resumed_page_scans_about_as_little_as_the_first(db, key):
    n = np.arange(COUNT)
    text = [f"a prefix longer than any zone {number:06}" for number in n]
    rows = pa.table({"n": n, "same": n * 0, "text": text, "null": pa.nulls(COUNT, pa.int64())})
    table = db.create_table("t", rows.schema, key=key, model="duplicate")
    table.write(rows)
    token = None
    for start in range(0, COUNT, 4000):
        cursor = table.cursor(["n"], batch_size=4000, after=token)
        assert numbers(next(cursor))[0] == start
        assert cursor.stats.rows_scanned <= 3 * PAGE_ROWS
        token = cursor.token
    assert token is None


def test_segments_that_follow_one_another_are_not_read_early(db):
    table = db.create_table(
        "t",
        {"id": "int64", "month": "int64"},
        key=["id", "month"],
        model="duplicate",
        partition_by=[ps.List("month")],
    )
    n = np.arange(36_000)
    table.write({"id": n // 12 % 3, "month": n % 12})
    cursor = table.cursor(where="id = 1", batch_size=500)
    assert set(numbers(next(cursor), "month")) == {0}
    assert cursor.stats.segments_read == 1


def resident_growth(path):
    """Memory of its own, not mapped files, that a process gains while it reads everything."""
    script = """
import sys, psutil, pystore as ps
def private():
    info = psutil.Process().memory_info()
    return info.rss - getattr(info, "shared", 0)
cursor = ps.open(sys.argv[1], memory_limit="128MB").table("t").cursor()
rows, before, most = len(next(cursor)), private(), 0
for batch in cursor:
    rows, most = rows + len(batch), max(most, private() - before)
print(rows, most)
"""
    output = subprocess.check_output([sys.executable, "-c", script, path], timeout=50)
    return tuple(map(int, output.split()))


@pytest.mark.parametrize("partitions", [1, 40])
def test_memory_stays_flat(db, partitions):
    """The rows take 160 MB as Arrow, and next to nothing on disk."""
    n = np.arange(2_000_000)
    rows = pa.table({"n": n} | {f"zero{at}": np.zeros_like(n) for at in range(9)})
    rules = [ps.Hash("n", partitions)] * (partitions > 1)
    db.create_table("t", rows.schema, key=["n"], model="unique", partition_by=rules).write(rows)
    count, growth = resident_growth(db.path)
    assert count == len(n)
    assert growth < 32 * 2**20
