"""Every kind of input, and the rules on names and missing columns."""

import datetime as dt

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import pystore as ps
from tests.schema.samples import CONVERTED, EVERY, PLAIN, type_name

ROWS = pa.table({"id": [3, 1, 2], "city": ["Oslo", None, "Lima"], "price": [9.5, 20.0, None]})


@pytest.fixture
def table(db):
    return db.create_table("t", ROWS.schema, key=["id"], model="duplicate")


def stored(table):
    return table.scan(order_by="id").to_arrow()


INPUTS = {
    "table": lambda: ROWS,
    "batch": lambda: ROWS.to_batches()[0],
    "reader": ROWS.to_reader,
    "batches": lambda: iter(ROWS.to_batches(1)),
    "mixed items": lambda: [ROWS[:1].to_pandas(), pl.from_arrow(ROWS[1:2]), *ROWS[2:].to_pylist()],
    "pandas": ROWS.to_pandas,
    "pandas objects": lambda: ROWS.to_pandas().astype(object),
    "pandas index": lambda: ROWS.to_pandas().set_index("id"),
    "pandas index kept as column": lambda: ROWS.to_pandas().set_index("id", drop=False),
    "pandas range index as column": lambda: (
        ROWS.sort_by("id").to_pandas().set_axis(pd.RangeIndex(1, 4, name="id"))
    ),
    "pandas unnamed index": lambda: ROWS.to_pandas().set_axis([7, 9, 8]),
    "arrow from pandas": lambda: pa.table(ROWS.to_pandas().set_axis([7, 10, 8])),
    "polars": lambda: pl.from_arrow(ROWS),
    "duckdb": lambda: duckdb.connect().from_arrow(ROWS),
    "lists": ROWS.to_pydict,
    "arrays": lambda: {
        "id": np.array([3, 1, 2], np.uint8),
        "city": ROWS["city"].dictionary_encode(),
        "price": pd.Series([9.5, 20.0, np.nan]),
    },
    "rows": ROWS.to_pylist,
    "row generator": lambda: iter(ROWS.to_pylist()),
    "other case and order": lambda: ROWS.select([2, 0, 1]).rename_columns(["PRICE", "Id", "city"]),
}


@pytest.mark.parametrize("make", INPUTS.values(), ids=INPUTS)
def test_every_input_gives_the_same_rows(table, make):
    table.write(make())
    assert stored(table) == ROWS.sort_by("id")


@pytest.mark.parametrize("empty", [[], {}, ROWS[:0], ROWS[:0].to_pandas(), {"id": []}, iter(())])
def test_no_rows(table, empty):
    before = table.version
    assert table.write(empty) > before
    assert stored(table) == ROWS[:0]


@pytest.mark.parametrize("model", ["duplicate", "unique"])
@pytest.mark.parametrize("array", EVERY, ids=type_name)
def test_every_type_comes_back_unchanged(db, array, model):
    rows = pa.table({"id": [4, 3, 2, 1, 0], "x": array})
    table = db.create_table("t", rows.schema, key=["id"], model=model)
    table.write(rows[3:])
    table.write(rows[:3])
    table.compact()
    back = stored(table)
    assert back.schema == rows.schema
    assert repr(back.to_pylist()) == repr(rows.to_pylist()[::-1])
    if model == "unique":
        assert repr([table.get(id) for id in range(5)]) == repr(back.to_pylist())
        assert repr(table.get_many(range(5)).to_pylist()) == repr(back.to_pylist())


@pytest.mark.parametrize("array", PLAIN + CONVERTED, ids=type_name)
def test_every_ordered_type_can_be_a_key_and_a_partition(db, array):
    keys = [key for key in array.to_pylist() if key is not None]
    rules = [ps.Hash("k", 2), ps.List("k"), ps.Range("k", bounds=keys[:1])]
    schema = {"k": array.type, "n": pa.int64()}
    options = {"key": ["k"], "model": "aggregate", "aggregates": {"n": "sum"}}
    table = db.create_table("t", schema, partition_by=rules, **options)
    for _ in range(2):
        table.write({"k": keys, "n": [1] * len(keys)})
    assert [table.get(key)["n"] for key in keys] == [2 * keys.count(key) for key in keys]


def test_slices_and_many_chunks_equal_a_fresh_copy(db):
    values = [None if n % 7 == 0 else n for n in range(3003)]
    whole = pa.table(
        {
            "id": range(3003),
            "flag": [value and value % 3 == 0 for value in values],
            "text": [value and str(value) for value in values],
        }
    )
    sliced = whole[3:]
    for at, data in enumerate([sliced, pa.Table.from_batches(sliced.to_batches(11))]):
        table = db.create_table(f"t{at}", whole.schema)
        table.write(data)
        assert stored(table).to_pylist() == whole.to_pylist()[3:]


def test_each_zero_keeps_its_sign_and_both_are_one_key(db):
    table = db.create_table("t", {"k": "double", "x": "double"}, key=["k"], model="unique")
    table.write({"k": [0.0, 1.0], "x": [0.0, 0.0]})
    table.write({"k": [-0.0], "x": [-0.0]})
    assert repr(table.scan(["x"], order_by="k").to_pylist()) == "[{'x': -0.0}, {'x': 0.0}]"


def test_pandas_frames_lose_nothing(db):
    frame = pd.DataFrame(
        {
            "size": pd.Categorical(["L", None, "S"], ["S", "M", "L"], ordered=True),
            "kind": pd.Categorical(["b", "b", "a"], ["z", "b", "a"]),
            "count": pd.array([2**60 + 1, None, 3], "Int64"),
            "flag": pd.array([True, None, False], "boolean"),
            "text": pd.array(["a", None, ""], "string"),
            "time": pd.to_datetime([1, None, 3], utc=True).tz_convert("Europe/Oslo"),
            "month": pd.period_range("2024-01", periods=3, freq="M"),
            "span": pd.interval_range(0, 3),
        },
        index=pd.RangeIndex(3, name="id"),
    )
    for name, schema in [("a", frame), ("b", pa.Schema.from_pandas(frame))]:
        table = db.create_table(name, schema, key=["id"], model="unique")
        table.write(frame)
        pd.testing.assert_frame_equal(table.scan(order_by="id").to_pandas(), frame)
    table.rename_column("id", "number")
    table.drop_column("text")
    changed = frame.rename_axis("number").drop(columns="text")
    pd.testing.assert_frame_equal(table.scan(order_by="number").to_pandas(), changed)


def test_polars_categoricals_and_enums(db):
    types = {"kind": pl.Categorical, "size": pl.Enum(["S", "M", "L"])}
    frame = pl.DataFrame({"kind": ["b", None, "a"], "size": ["L", "S", None]}, types)
    for name, schema in [("own", frame), ("plain", dict.fromkeys(types, "string"))]:
        table = db.create_table(name, schema)
        table.write(frame)
        assert table.scan().to_pylist() == frame.to_dicts()
    assert db.table("own").scan().to_polars().schema == frame.schema


@pytest.mark.parametrize(
    "array",
    [
        pa.array([b"\xff", "é".encode(), b"\xc3", b"\xa9"]).view(pa.string())[1:],
        pa.ListArray.from_arrays([0, 1, 2], pa.array([b"a", b"\xff"]).view(pa.string())),
        pa.array([1, 1000], pa.decimal128(9, 0)).view(pa.decimal128(3, 0)),
        pa.array([1, 86_400], pa.int32()).view(pa.time32("s")),
    ],
    ids=type_name,
)
def test_values_that_their_own_type_forbids(db, array):
    rows = pa.table({"x": array})
    table = db.create_table("t", rows.schema)
    table.write(rows[:1])
    with pytest.raises(ps.SchemaError, match="column 'x', row 1: the value is not valid"):
        table.write(rows)


def test_later_categories_join_the_known_ones(db):
    def frame(id, values, categories):
        return pd.DataFrame({"id": [id], "x": pd.Categorical(values, categories, ordered=True)})

    table = db.create_table("t", frame(0, ["L"], ["S", "L"]))
    table.write(frame(0, ["L"], ["S", "L"]))
    table.write(frame(1, ["M"], ["S", "M", "L"]))
    table.write({"id": [2], "x": ["XL"]})
    back = table.scan(order_by="id").to_pandas()["x"]
    assert (list(back), list(back.cat.categories)) == (["L", "M", "XL"], ["S", "M", "L", "XL"])


def test_every_row_dict_counts(table):
    table.write([{"id": 1}, {"ID": 2, "city": "Lima"}, {"price": 1.5, "id": 3, "City": None}])
    assert stored(table).to_pydict() == {
        "id": [1, 2, 3],
        "city": [None, "Lima", None],
        "price": [None, None, 1.5],
    }


def test_a_generator_may_reuse_its_dict(table):
    def rows():
        row = {}
        for row["id"] in range(3):
            yield row

    table.write(rows())
    assert stored(table)["id"].to_pylist() == [0, 1, 2]


def test_a_missing_column_takes_its_default_and_null_stays_null(table):
    table.write({"id": [0]})
    table.add_column("day", pa.date32(), default="2024-03-01")
    table.write([{"id": 1}, {"id": 2, "day": None}])
    assert stored(table)["day"].to_pylist() == [dt.date(2024, 3, 1)] * 2 + [None]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"id": [1], "town": ["x"]}, "no column 'town'"),
        (pa.table({"town": pa.array([], pa.string())}), "no column 'town'"),
        ([{"id": 1}, {"id": 2, "town": "x"}], "row 1: .* no column 'town'"),
        ({"id": [1], "ID": [1]}, "twice"),
        ([{"id": 1, "ID": 1}], "twice"),
        ({"id": [1, 2], "city": ["x"]}, "'city' has 1 values"),
        ({"id": 1, "city": "Oslo"}, "put its dict in a list"),
        ({"id": ["1", "007"]}, "column 'id', row 1: '007'"),
        ({"id": np.array([1j])}, "column 'id'"),
        (pd.DataFrame({"id": [1j]}), "column 'id'"),
        (pd.DataFrame({"id": [1, 2]}).rename_axis("other"), "no column 'other'"),
        ({"city": pa.DictionaryArray.from_arrays([5], ["a"], safe=False)}, "column 'city'"),
        ([(1, "Oslo", 2.0)], "data must be"),
        ("rows.csv", "data must be"),
        (None, "data must be"),
        (pa.chunked_array([[1]]), "cannot be read as an Arrow table"),
        (pl.LazyFrame({"id": [1]}), "collect"),
        (pl.DataFrame({"id": [1]}, {"id": pl.Int128}), "128-bit"),
    ],
)
def test_bad_input_changes_nothing(table, data, message):
    version = table.write(ROWS)
    with pytest.raises(ps.SchemaError, match=message):
        table.write(data)
    assert table.version == version


def test_a_column_that_is_not_nullable(db):
    schema = pa.schema([("id", pa.int64()), pa.field("n", pa.int64(), nullable=False)])
    log = db.create_table("log", schema)
    latest = db.create_table("latest", schema, key=["id"], model="unique")
    latest.write({"id": [1], "n": [5]})
    latest.write({"id": [1]}, partial=True)
    for write in (
        lambda: log.write({"id": [1, 2], "n": [1, None]}),
        lambda: log.write([{"n": 1}, {"id": 2}]),
        lambda: latest.write({"id": [1, 2]}, partial=True),
    ):
        with pytest.raises(ps.SchemaError, match="column 'n', row 1: .*not nullable"):
            write()
    assert latest.scan().to_pylist() == [{"id": 1, "n": 5}]
