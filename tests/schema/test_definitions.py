"""Declaring and altering tables."""

import datetime as dt

import polars as pl
import pyarrow as pa
import pytest

import pystore as ps
from pystore import schema as tables
from pystore.schema import TableDefinition, check_same_table, define_table

SCHEMA = pa.schema(
    [
        ("id", pa.int32()),
        ("City", pa.string()),
        ("day", pa.date32()),
        ("price", pa.decimal128(9, 2)),
        ("tags", pa.list_(pa.string())),
    ]
)
UNIQUE = {"key": ["id"], "model": "unique"}
FUNCTIONS = {"city": "max", "day": "min", "price": "sum", "tags": "replace"}
AGGREGATE = {"key": ["id"], "model": "aggregate"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"key": ["id"]}, "needs a model"),
        ({"key": ["nope"], "model": "unique"}, "no column 'nope'"),
        ({"key": ["id", "ID"], "model": "unique"}, "names 'id' twice"),
        ({"key": {"id", "day"}, "model": "unique"}, "list of column names"),
        ({"key": ["tags"], "model": "unique"}, "have no order"),
        ({"key": ["id"], "model": "primary"}, "model must be one of"),
        ({"model": "unique"}, "needs a key"),
        ({"sequence": "day"}, "needs the unique model"),
        ({**UNIQUE, "sequence": "id"}, "cannot be part of the key"),
        ({**UNIQUE, "aggregates": {"price": "sum"}}, "cannot have an aggregate"),
        ({**AGGREGATE, "aggregates": {"price": "sum"}}, "'City' needs an aggregate"),
        ({**AGGREGATE, "aggregates": {**FUNCTIONS, "price": "avg"}}, "not 'avg'"),
        ({**AGGREGATE, "aggregates": {**FUNCTIONS, "city": "sum"}}, "cannot be summed"),
        ({**AGGREGATE, "aggregates": {**FUNCTIONS, "tags": "max"}}, "have no order"),
        ({**AGGREGATE, "aggregates": {**FUNCTIONS, "id": "max"}}, "cannot have an aggregate"),
        ({"indexes": {"city": "btree"}}, "not 'btree'"),
        ({"indexes": ["city"]}, "must be a dict"),
        ({"history": 60}, "timedelta"),
        ({"partition_by": ["city"]}, "Hash, Range and List"),
        ({**UNIQUE, "partition_by": [ps.List("city")]}, "must be part of the key"),
        ({"partition_by": [ps.Hash("id", 0)]}, "positive count"),
        ({"partition_by": [ps.Hash("id", [1, -1])]}, "positive weights"),
        ({"partition_by": [ps.Range("id")]}, "either bounds or every"),
        ({"partition_by": [ps.Range("id", bounds=[2, 1])]}, "rising"),
        ({"partition_by": [ps.Range("id", bounds=[1.5])]}, "without loss"),
        ({"partition_by": [ps.Range("id", every="day")]}, "date or timestamp"),
        ({"partition_by": [ps.Range("day", every="week")]}, "not 'week'"),
        ({"partition_by": [ps.List("city", {"a": ["x"], "b": ["x"]})]}, "in both"),
        ({"partition_by": [ps.List("city", {"a": "xy"})]}, "must be a list"),
    ],
)
def test_invalid_definitions(options, message):
    with pytest.raises(ps.SchemaError, match=message):
        define_table("t", SCHEMA, **options)


@pytest.mark.parametrize(
    ("name", "schema", "message"),
    [
        ("", SCHEMA, "not empty"),
        ("a\0b", SCHEMA, "control character"),
        ("t", pa.schema([]), "at least one column"),
        ("t", [("a", "int8"), ("A", "int8")], "same name"),
        ("t", {"a": "integer"}, "no type named"),
        ("t", {"a": int}, "needs an Arrow type"),
        ("t", {"a": pa.timestamp("s", "Mars/Olympus")}, "unknown time zone"),
        ("t", 5, "must be an Arrow schema"),
    ],
)
def test_invalid_names_and_schemas(name, schema, message):
    with pytest.raises(ps.SchemaError, match=message):
        define_table(name, schema)


def test_limits():
    deep = pa.int8()
    for _ in range(40):
        deep = pa.list_(deep)
    wide = {f"c{n}": "int8" for n in range(10_001)}
    for schema, options in [
        ({"a" * 256: "int8"}, {}),
        ({"a": deep}, {}),
        (wide, {}),
        (dict(list(wide.items())[:33]), {"key": list(wide)[:33], "model": "unique"}),
        (SCHEMA, {"partition_by": [ps.Hash("id", 10**12)]}),
        (SCHEMA, {"partition_by": [ps.Range("id", bounds=range(10**12))]}),
        (SCHEMA, {"partition_by": [ps.Hash("id", 2)] * 9}),
    ]:
        with pytest.raises(ps.LimitError):
            define_table("t", schema, **options)


def test_other_forms_of_schema():
    wanted = pa.schema([("a", pa.int64())])
    frame = pl.DataFrame({"a": [1]})
    for schema in ({"a": "int64"}, [("a", pa.int64())], frame.schema, frame, frame.to_arrow()):
        assert define_table("t", schema).schema == wanted
    named = define_table("t", {"a": "decimal(9, 2)", "b": "timestamp[ms,UTC]"})
    assert named.schema.types == [pa.decimal128(9, 2), pa.timestamp("ms", "UTC")]


def rich_table(**changes):
    rules = [
        ps.Hash("id", [1, 2.5]),
        ps.Range("day", every="month"),
        ps.Range("price", bounds=[0, 9.99]),
        ps.List("city", {"north": ["Oslo", None], "south": ["Lima"]}),
        ps.List("id"),
    ]
    options = {"key": ["id", "day", "price", "city"], "model": "unique", "partition_by": rules}
    return define_table("t", SCHEMA, **{**options, "indexes": {"city": "bloom"}, **changes})


def test_json_keeps_everything():
    table = tables.add_column(rich_table(), "ratio", pa.float64(), default=-0.0)
    again = TableDefinition.from_json(table.to_json())
    assert again.partition_by == table.partition_by
    assert repr(again.fields) == repr(table.fields)
    assert (again.key, again.history, again.indexes) == ((0, 2, 3, 1), table.history, {3: "bloom"})


def test_added_and_widened_columns_do_not_contradict_the_first_definition():
    grown = tables.widen_column(rich_table(), "id", pa.int64())
    grown = tables.add_column(grown, "note", pa.string())
    check_same_table(grown, rich_table())
    for other, message in [
        (rich_table(model="duplicate"), "its model is 'unique', not 'duplicate'"),
        (rich_table(partition_by=()), "partitioning"),
        (rich_table(indexes=None), "index of column 'City'"),
        (rich_table(history=dt.timedelta(0)), "history"),
        (tables.drop_column(rich_table(), "tags"), "also has the column 'tags'"),
        (tables.add_column(rich_table(), "note", pa.int8()), "'note' is string, not int8"),
        (tables.add_column(rich_table(), "more", pa.int8()), "no column 'more'"),
    ]:
        with pytest.raises(ps.SchemaError, match=message):
            check_same_table(grown, other)


def test_dropping_a_column_moves_positions_and_retires_its_id():
    table = define_table("t", SCHEMA, key=["day"], model="unique", sequence="price")
    dropped = tables.drop_column(tables.drop_column(table, "CITY"), "tags")
    assert (dropped.key, dropped.sequence) == ((1,), 2)
    again = tables.add_column(dropped, "tags", pa.string())
    assert again.columns[-1].id not in [column.id for column in table.columns]


@pytest.mark.parametrize(
    ("change", "arguments", "message"),
    [
        (tables.drop_column, ["id"], "part of the key"),
        (tables.drop_column, ["day"], "the sequence"),
        (tables.rename_column, ["id", "city"], "already has"),
        (tables.add_column, ["CITY", pa.int8()], "already has"),
        (tables.widen_column, ["id", pa.int16()], "cannot widen"),
        (tables.widen_column, ["id", pa.uint64()], "cannot widen"),
        (tables.widen_column, ["id", pa.float64()], "cannot widen"),
        (tables.widen_column, ["price", pa.decimal128(18, 3)], "cannot widen"),
        (tables.widen_column, ["price", pa.decimal256(50, 2)], "cannot widen"),
    ],
)
def test_invalid_changes(change, arguments, message):
    with pytest.raises(ps.SchemaError, match=message):
        change(define_table("t", SCHEMA, **UNIQUE, sequence="day"), *arguments)


def test_an_added_column_is_checked_like_any_other():
    table = define_table("t", SCHEMA, **AGGREGATE, aggregates=FUNCTIONS)
    with pytest.raises(ps.SchemaError, match="needs an aggregate"):
        tables.add_column(table, "n", pa.int8())
    with pytest.raises(ps.SchemaError, match="the default of column 'n'"):
        tables.add_column(table, "n", pa.int8(), default=300, aggregate="sum")
    with pytest.raises(ps.NotFoundError):
        tables.drop_column(table, "n")
