"""Scans large enough to be shared between threads, against NumPy."""

import os
import signal
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyroaring
import pytest

from pystore import native
from pystore.errors import MemoryLimitError, StorageError
from pystore.native.program import (
    Aggregate,
    Expr,
    Function,
    Grouping,
    Interval,
    Kind,
    Op,
    Order,
    Within,
)
from tests.native.segments import column, encode, every_column, fields_of, source_of

ROWS = 400_000


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    names = pa.array([f"a name long enough to need a pointer {i}" for i in range(50_000)])
    return pa.table(
        {
            "id": np.arange(ROWS),
            "few": pa.array(random.integers(0, 7, ROWS), mask=random.random(ROWS) < 0.1),
            "dense": random.integers(0, 100_000, ROWS),
            "sparse": random.integers(0, 100_000, ROWS) ** 3,
            "name": names.take(random.integers(0, 50_000, ROWS)),
            "value": pa.array(random.integers(-99, 99, ROWS), mask=random.random(ROWS) < 0.3),
        }
    )


@pytest.fixture(scope="module")
def source(table):
    return source_of(table.slice(0, 250_000), table.slice(250_000), key=[0])


def grouped(table, keys):
    value = column(table, 5)
    aggregates = (
        Aggregate(Function.COUNT, value),
        Aggregate(Function.SUM, value),
        Aggregate(Function.MAX, column(table, 4)),
        Aggregate(Function.COUNT, value, distinct=True),
    )
    types = [table.schema.types[key] for key in keys]
    types += [pa.int64(), pa.int64(), pa.string(), pa.int64()]
    shape = pa.schema([(str(i), type) for i, type in enumerate(types)]).empty_table()
    return every_column(shape, grouping=Grouping(tuple(column(table, k) for k in keys), aggregates))


@pytest.mark.parametrize("threads", [1, 2, 5])
@pytest.mark.parametrize("keys", [[], [1], [2], [3], [4], [1, 2], [4, 1], [3, 4, 1]])
def test_groups_are_merged_across_threads(table, source, keys, threads):
    names = [table.column_names[key] for key in keys]
    expected = table.group_by(names).aggregate(
        [("value", "count"), ("value", "sum"), ("name", "max"), ("value", "count_distinct")]
    )
    rows = native.Scan(source, grouped(table, keys), threads=threads).read_all()
    by = [(name, "ascending") for name in expected.column_names[: len(keys) + 1]]
    assert rows.rename_columns(expected.column_names).sort_by(by).equals(expected.sort_by(by))


def test_groups_and_sorts_stay_within_the_memory_limit(table, source):
    for plan in (grouped(table, [3]), every_column(table, order=[Order(column(table, 2))])):
        with pytest.raises(MemoryLimitError, match="memory_limit"):
            native.Scan(source, plan, threads=2, memory_limit=4 << 20).read_all()


@pytest.mark.parametrize(("limit", "offset"), [(None, 0), (0, 0), (5, 9), (99_999, 123_456)])
def test_pieces_come_in_stored_order(table, source, limit, offset):
    test = Within(2, (Interval(None, 90_000),))
    expected = table.filter(table["dense"].to_numpy() < 90_000).slice(offset, limit)

    def scan():
        return native.Scan(source, every_column(table), test, limit=limit, offset=offset, threads=3)

    pieces = list(scan().tables(1 << 20))
    assert all(piece.nbytes < 6 << 20 for piece in pieces)
    assert pa.concat_tables([expected.slice(0, 0), *pieces]).equals(expected)
    assert scan().read_all().equals(expected)


def test_a_key_range_scans_only_its_rows(table, source):
    scan = native.Scan(source, every_column(table), Within(0, (Interval(249_990, 250_020),)))
    assert scan.read_all().equals(table.slice(249_990, 30))
    assert (scan.stats.rows_scanned, scan.stats.pruned_by_key) == (30, ROWS - 30)


def test_the_end_of_the_key_is_read_without_the_rest(table, source):
    plan = every_column(table, order=[Order(column(table, 0), descending=True)])
    scan = native.Scan(source, plan, limit=3)
    assert scan.read_all()["id"].to_pylist() == [ROWS - 1, ROWS - 2, ROWS - 3]
    assert scan.stats.rows_scanned <= 2 * native.PAGE_ROWS


def test_pages_of_ties_neither_repeat_nor_miss_rows(table, source):
    plan = every_column(table, order=[Order(column(table, 1), descending=True)])
    pages = [
        native.Scan(source, plan, limit=20_000, offset=offset, threads=3).read_all()["id"]
        for offset in range(0, 100_000, 20_000)
    ]
    assert len(np.unique(np.concatenate(pages))) == 100_000


def test_bitmap_indexes_are_portable_roaring(table):
    rows = table.select(["few"])
    data = encode(rows, indexes={0: "bitmap"})
    _, start, size = native.Segment(data, "test").pages(0)[-1]
    page = data[start : start + size]
    offsets = np.frombuffer(page, np.uint32, 8)
    for value in range(7):
        bitmap = pyroaring.BitMap.deserialize(page[offsets[value] : offsets[value + 1]])
        assert list(bitmap) == np.flatnonzero(rows["few"].to_numpy() == value).tolist()


def test_pages_that_are_elsewhere_are_fetched_as_needed(table):
    data = encode(table)
    local = native.Segment(data, "test")
    places = {page: (at, at + size) for id in local.ids() for page, at, size in local.pages(id)}
    fetched = []

    def fetch(page):
        if len(fetched) > 20:
            raise StorageError("the store is down")
        fetched.append(page)
        return data[slice(*places[page])]

    view = native.View(native.Segment(local.directory(), "test", fetch))
    source, plan = native.Source([view], fields_of(table), [0]), every_column(table)
    test = Within(0, (Interval(10_000, 10_005),))
    assert [pages.tolist() for pages in source.candidate_pages(test)] == [[1]]
    assert not fetched
    assert native.Scan(source, plan, test).read_all().equals(table.slice(10_000, 5))
    with pytest.raises(StorageError, match="the store is down"):
        native.Scan(source, plan, threads=2).read_all()


def test_a_signal_stops_a_long_scan(table):
    view = native.View(native.Segment(encode(table), "test"))
    source = native.Source([view] * 20_000, fields_of(table), ())
    total = Grouping(
        (),
        (Aggregate(Function.SUM, column(table, 3)),) * 2
        + (Aggregate(Function.MAX, column(table, 4)),),
    )
    plan = native.Plan(
        [Expr(Op.COLUMN, Kind.TEXT, value=2)], pa.schema([("x", pa.string())]), grouping=total
    )
    scan = native.Scan(source, plan, threads=2)
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        with pytest.raises(KeyboardInterrupt):
            scan.read_all()
    finally:
        signal.signal(signal.SIGALRM, before)
    assert scan.stats.rows_scanned < 20_000 * ROWS


def test_hashes_are_fixed_and_ignore_the_integer_type():
    def hashes(values, type):
        return native.stable_hashes(pa.chunked_array([values], type)).tolist()

    assert hashes([-1, 7, None], pa.int8()) == hashes([-1, 7, None], pa.decimal128(38, 0))
    assert hashes([0.0], pa.float32()) == hashes([-0.0], pa.float64())
    assert hashes([7], pa.int64()) == [11876941163421921407]
    assert hashes(["a key of some length"], pa.string()) == [8999058041033892209]


@pytest.mark.parametrize("name", [*native.available_back_ends(), "avx9"])
def test_the_environment_forces_a_back_end(name):
    run = subprocess.run(
        [sys.executable, "-c", "import pystore; print(pystore.simd.active())"],
        env={**os.environ, "PYSTORE_SIMD": name},
        capture_output=True,
        text=True,
        check=False,
    )
    if name == "avx9":
        assert run.returncode
        assert "PYSTORE_SIMD is 'avx9'" in run.stderr
    else:
        assert run.stdout.strip() == name
