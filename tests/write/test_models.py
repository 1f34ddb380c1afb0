"""Unique and aggregate tables, deletes, labels and lookups."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import pystore as ps

SCHEMA = {"id": pa.int64(), "city": pa.string(), "seq": pa.int32()}


@pytest.fixture
def latest(db):
    table = db.create_table(
        "latest", SCHEMA, key=["id"], model="unique", indexes={"city": "bitmap"}
    )
    table.write({"id": [1, 2], "city": ["a", "x"], "seq": [1, 1]})
    return table


@pytest.fixture
def feed(db):
    return db.create_table("feed", SCHEMA, key=["id"], model="unique", sequence="seq")


def totals(db, type, function="sum"):
    options = {"key": ["id"], "model": "aggregate", "aggregates": {"x": function}}
    return db.create_table("totals", {"id": pa.int64(), "x": type}, **options)


def rows(table):
    return [tuple(row.values()) for row in table.scan(order_by="id").to_pylist()]


def test_an_upserted_value_is_not_found_any_more(latest):
    latest.write({"id": [1, 3, 1], "city": ["c", "d", "b"], "seq": [2, 2, 0]})
    assert rows(latest) == [(1, "b", 0), (2, "x", 1), (3, "d", 2)]
    assert latest.scan(where="city = 'a'").count() == 0


def test_partial_keeps_stored_values_and_null_replaces_them(latest):
    latest.write([{"id": 1, "seq": 5}, {"id": 2, "city": None}, {"id": 3}], partial=True)
    assert rows(latest) == [(1, "a", 5), (2, None, 1), (3, None, None)]


def test_an_added_column_may_be_missing_and_is_kept(latest):
    latest.add_column("note", pa.string(), default="new")
    latest.write([{"id": 1, "note": "kept"}], partial=True)
    latest.write({"id": [1, 3], "city": ["b", "c"], "seq": [2, 2]})
    assert rows(latest) == [(1, "b", 2, "kept"), (2, "x", 1, "new"), (3, "c", 2, "new")]


def test_the_largest_sequence_wins_and_a_tie_goes_to_the_last(feed):
    feed.write({"id": [1, 1, 2, 2], "city": ["new", "old", "first", "second"], "seq": [5, 4, 1, 1]})
    assert rows(feed) == [(1, "new", 5), (2, "second", 1)]
    feed.write([{"id": 1, "city": "old", "seq": 4}, {"id": 2, "seq": 3}], partial=True)
    assert rows(feed) == [(1, "new", 5), (2, "second", 3)]


def test_a_tombstone_keeps_older_rows_out_and_delete_leaves_none(feed):
    feed.write([{"id": 1, "seq": 5, "op": True}], delete_when="op")
    feed.compact()
    feed.write({"id": [1], "city": ["late"], "seq": [4]})
    assert (rows(feed), feed.get(1), feed.scan().count()) == ([], None, 0)
    feed.write({"id": [1], "city": ["tie"], "seq": [5]})
    assert rows(feed) == [(1, "tie", 5)]
    feed.delete("id = 1")
    feed.write({"id": [1], "city": ["oldest"], "seq": [0]})
    assert rows(feed) == [(1, "oldest", 0)]


def test_a_row_after_a_delete_starts_afresh(latest):
    events = [{"id": 1, "op": True}, {"id": 1, "seq": 9}, {"id": 2, "op": True}]
    latest.write(events, partial=True, delete_when="op")
    assert rows(latest) == [(1, None, 9)]


NAN = float("nan")


@pytest.mark.parametrize("together", [True, False])
@pytest.mark.parametrize(
    ("function", "type", "values", "result"),
    [
        ("sum", pa.int8(), [100, None, -128, 27], -1),
        ("sum", pa.uint64(), [2**63, 2**63 - 1], 2**64 - 1),
        ("sum", pa.int64(), [2**62, -(2**63), 2**62], 0),
        ("sum", pa.int64(), [None, None], None),
        ("sum", pa.float32(), [1.5, None, 2.0], 3.5),
        ("sum", pa.float64(), [float("inf"), 1.0], float("inf")),
        ("sum", pa.decimal128(9, 2), [0.1, -0.35, None], Decimal("-0.25")),
        ("sum", pa.decimal128(38, 0), [-(10**37), -(10**37), 1], Decimal(1 - 2 * 10**37)),
        ("sum", pa.duration("s"), [dt.timedelta(1)] * 2, dt.timedelta(2)),
        ("min", pa.string(), [None, "b", "", "a"], ""),
        ("max", pa.string(), ["b", "é", None], "é"),
        ("min", pa.float64(), [NAN, 2.0, None], 2.0),
        ("max", pa.float64(), [2.0, NAN, float("inf")], NAN),
        ("max", pa.decimal128(9, 2), [-5, 1, -7], Decimal("1.00")),
        ("max", pa.bool_(), [None, None], None),
        ("replace", pa.string(), ["a", None], None),
        ("replace_if_not_null", pa.list_(pa.int8()), [[1], [2], None], [2]),
    ],
)
def test_fold_functions(db, function, type, values, result, together):
    table = totals(db, type, function)
    for group in [values] if together else [[value] for value in values]:
        table.write({"id": [1] * len(group), "x": group})
    table.write({"id": [1]})
    assert repr(rows(table)) == repr([(1, result)])


@pytest.mark.parametrize(
    ("type", "large"),
    [
        (pa.int8(), 100),
        (pa.int64(), -(2**62) - 1),
        (pa.uint64(), 2**63),
        (pa.decimal128(4, 2), 50),
        (pa.decimal128(38, 0), 9 * 10**37),
        (pa.float32(), 2.0**127),
    ],
)
def test_a_sum_that_overflows_names_its_row(db, type, large):
    table = totals(db, type)
    table.write({"id": [1], "x": [large]})
    with pytest.raises(ps.SchemaError, match="column 'x', row 2: the sum .* overflows"):
        table.write({"id": [2, 1, 1, 0], "x": [large, 0, large, 1]})
    assert rows(table) == [(1, large)]


def test_widening_makes_room_for_a_sum(db):
    table = totals(db, pa.int8())
    table.write({"id": [1], "x": [100]})
    table.widen_column("x", pa.int32())
    table.write({"id": [1], "x": [100]})
    assert rows(table) == [(1, 200)]


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ({"id": [1, None], "city": ["a"] * 2, "seq": [1, 1]}, {}, "'id', row 1: a key may not be"),
        ({"id": [1, 2], "city": ["a"] * 2, "seq": [1, None]}, {}, "'seq', row 1: a sequence may"),
        ({"id": [1], "seq": [1]}, {}, "'city', row 0: it is missing.*partial=True"),
        ([{"id": 1, "seq": 1, "city": None}, {"id": 2, "seq": 1}], {}, "'city', row 1"),
        ({"id": [1], "city": ["a"]}, {"partial": True}, "'seq', row 0: it is missing"),
        ({"id": [1], "city": ["a"], "seq": [1]}, {"delete_when": "op"}, "the data lacks it"),
        ({"id": [1], "seq": [1], "op": ["D"]}, {"delete_when": "op"}, "'op', row 0"),
        ({"id": [1], "seq": [1]}, {"delete_when": "city"}, "an extra column"),
        (
            {"id": [1, 9], "city": ["a"] * 2, "seq": [1, 1]},
            {"replace_where": "id < 5"},
            "row 1: it does not match",
        ),
    ],
)
def test_bad_rows(feed, data, options, message):
    version = feed.write({"id": [1], "city": ["kept"], "seq": [0]})
    with pytest.raises(ps.SchemaError, match=message):
        feed.write(data, **options)
    assert (feed.version, rows(feed)) == (version, [(1, "kept", 0)])


def test_a_nan_key_and_delete_when_on_another_model_are_errors(db):
    table = db.create_table("t", {"k": "double"}, key=["k"], model="unique")
    with pytest.raises(ps.SchemaError, match="'k', row 1: a key may not be NaN"):
        table.write({"k": [1.0, NAN]})
    with pytest.raises(ps.SchemaError, match="needs a unique table"):
        totals(db, pa.int8()).write({"id": [1], "op": [True]}, delete_when="op")


@pytest.mark.parametrize("where", [None, "", "nope = 1", "id ="])
def test_a_delete_needs_a_good_filter(latest, where):
    with pytest.raises(ps.Error):
        latest.delete(where)
    assert latest.scan().count() == 2


def test_replace_where_on_an_aggregate_table_starts_the_sums_again(db):
    table = totals(db, pa.int64())
    table.write({"id": [1, 2, 7], "x": [10, 10, 10]})
    table.write({"id": [1, 1], "x": [1, 2]}, replace_where="id < ?", params=[5])
    assert rows(table) == [(1, 3), (7, 10)]


def test_a_label_knows_its_data_in_any_form(db):
    table = totals(db, pa.int16())
    data = pa.table({"id": [1, 2, 2], "x": [0, None, 30_000]})
    version = table.write(data, label="day 1")
    table.widen_column("x", pa.int32())
    table.add_column("y", pa.int8(), aggregate="max")
    for again in (data.to_batches(1), data.to_pylist(), data.select([1, 0]).to_pandas()):
        assert table.write(again, label="day 1") == version
    for other in (
        data[:2],
        data.take([1, 0, 2]),
        {"id": [1, 2, 2], "x": [None, 0, 30_000]},
        [{"id": 1, "x": 0}, {"id": 2}, {"id": 2, "x": 30_000}],
    ):
        with pytest.raises(ps.ConflictError, match="day 1"):
            table.write(other, label="day 1")
    with pytest.raises(ps.ConflictError):
        table.write(data, label="day 1", replace_where="true")
    assert rows(table) == [(1, 0, None), (2, 30_000, None)]


def test_a_label_belongs_to_its_table_and_a_failed_write_does_not_use_it(latest, feed):
    row = [{"id": 5, "city": "a", "seq": 1}]
    with pytest.raises(ps.SchemaError):
        latest.write([{"id": None}], label="x")
    assert latest.write(row, label="x") < feed.write(row, label="x")
    assert latest.get(5) == feed.get(5) == row[0]


def test_get(latest):
    assert latest.get(np.int8(2), ["CITY", "id"]) == {"city": "x", "id": 2}
    assert latest.get((1,)) == latest.get(1.0) == {"id": 1, "city": "a", "seq": 1}
    assert [latest.get(key) for key in (3, None, 1.5, 2**70)] == [None] * 4
    for key, columns in [("one", None), ((1, 2), None), (1, ["nope"]), (1, 5), (1, [])]:
        with pytest.raises(ps.Error):
            latest.get(key, columns)


@pytest.mark.parametrize(
    "keys",
    [
        [2, 9, None, 1, 2**70, 2],
        np.array([2, 9, 1, 2]),
        pa.array([2.0, 0.5, 1.0, 2.0]),
        pd.Series([2, None, 1, 2]),
        pa.table({"other": [0] * 3, "ID": [2, 1, 2]}),
        [(2,), (1,), (2,)],
    ],
)
def test_get_many_keeps_the_order_asked(latest, keys):
    assert latest.get_many(keys, ["city"]) == pa.table({"city": ["x", "a", "x"]})
    assert latest.get_many([]) == latest.schema.empty_table()


def test_get_by_a_zoned_time(db):
    table = db.create_table("t", {"at": pa.timestamp("us", "UTC")}, key=["at"], model="unique")
    noon = dt.datetime(2024, 3, 1, 12, tzinfo=dt.UTC)
    table.write({"at": [noon]})
    assert table.get(noon.astimezone(dt.timezone(dt.timedelta(hours=2)))) == {"at": noon}
    with pytest.raises(ps.SchemaError, match="time zone"):
        table.get(noon.replace(tzinfo=None))


def test_a_duplicate_table_has_no_get(db):
    with pytest.raises(ps.QueryError, match="use scan"):
        db.create_table("t", SCHEMA, key=["id"], model="duplicate").get(1)
