"""Rows by key: `get` and `get_many`."""

import datetime
import decimal
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from pystore import native
from pystore.catalog import TableState
from pystore.errors import QueryError, SchemaError
from pystore.native.program import Scalar
from pystore.query.tiered import source_of
from pystore.schema import (
    Column,
    TableDefinition,
    frames,
    integer_range,
    scalars_to_array,
    table_from_stored,
)
from pystore.schema.convert import as_column, to_column
from pystore.schema.misfit import MisfitError, shown
from pystore.schema.types import ArrowType, Chunked, is_number, is_string
from pystore.schema.values import to_scalars, value_reader

_EPOCH = datetime.datetime(1970, 1, 1)
_MICROSECOND = datetime.timedelta(microseconds=1)


class _Lookup(NamedTuple):
    """All that depends only on the table's definition and the columns asked for."""

    encoders: tuple[Callable[[Any], Scalar], ...]
    positions: tuple[int, ...]
    names: tuple[str, ...]
    readers: tuple[Callable[[Any], object], ...]
    plan: native.Plan


def get(table: TableState, key: object, columns: Sequence[str] | None) -> dict[str, Any] | None:
    encoders, positions, names, readers, _ = _prepare(table.definition, columns)
    parts = key if isinstance(key, tuple) else (key,)
    if len(parts) != len(encoders):
        raise _wrong_key(table.definition, key)
    scalars = [encode(part) for encode, part in zip(encoders, parts, strict=True)]
    row = None if None in scalars else source_of(table).get(scalars, positions)
    if row is None:
        return None
    return {
        name: None if value is None else read(value)
        for name, read, value in zip(names, readers, row, strict=True)
    }


def get_many(
    table: TableState, keys: object, columns: Sequence[str] | None, threads: int = 1
) -> pa.Table:
    """`keys` lists keys, or is a table, a frame or a dict that has the key's columns."""
    definition = table.definition
    lookup = _prepare(definition, columns)
    parts = zip(_key_columns(definition, keys), definition.key, lookup.encoders, strict=True)
    stored = [_key_column(values, definition.columns[at], encode) for values, at, encode in parts]
    wanted = pa.table(stored, [str(position) for position in definition.key])
    if any(column.null_count for column in stored):
        wanted = wanted.drop_null()
    source = source_of(table)
    segments, rows = source.find(wanted, threads)
    found = segments >= 0
    result = source.take(segments[found], rows[found], lookup.plan, threads)
    chosen = [definition.columns[position] for position in lookup.positions]
    schema = pa.schema([column.arrow for column in chosen], dict(definition.metadata) or None)
    return table_from_stored(result, chosen, schema)


def fetch_plan(table: TableDefinition, positions: Sequence[int]) -> native.Plan:
    """The plan that gives these columns as they are stored."""
    return _fetch_plan(table, tuple(positions))


@lru_cache(maxsize=256)
def _fetch_plan(table: TableDefinition, positions: tuple[int, ...]) -> native.Plan:
    outputs = [table.columns[position].at(position) for position in positions]
    return native.Plan(outputs, pa.schema([table.row_schema.field(at) for at in positions]))


def _prepare(table: TableDefinition, columns: Sequence[str] | None) -> _Lookup:
    if columns is None:
        return _lookup(table, None)
    try:
        return _lookup(table, (columns,) if isinstance(columns, str) else tuple(columns))
    except TypeError:
        raise QueryError(f"columns must be a list of names, not {shown(columns)}") from None


@lru_cache(maxsize=256)
def _lookup(table: TableDefinition, names: tuple[str, ...] | None) -> _Lookup:
    if not table.keyed:
        raise QueryError(
            f"table {table.name!r} may hold many rows for a key, so it has no get; "
            "use scan with a filter"
        )
    if names == ():
        raise QueryError("columns must name at least one column")
    positions = tuple(range(len(table.columns)) if names is None else map(table.position, names))
    columns = [table.columns[position] for position in positions]
    return _Lookup(
        tuple(_encoder(table.columns[position]) for position in table.key),
        positions,
        tuple(column.name for column in columns),
        tuple(map(value_reader, columns)),
        fetch_plan(table, positions),
    )


def _encoder(column: Column) -> Callable[[Any], Scalar]:
    """The function from a key's part to the kernels' value, or None if no row can have it."""
    stored: ArrowType = column.stored_type

    def any_value(value: Any) -> Scalar:
        try:
            return to_scalars([value], column, "the key")[0]
        except SchemaError:
            if is_number(stored) and isinstance(value, Real | decimal.Decimal):
                return None
            raise

    def integer(value: Any) -> Scalar:
        if type(value) is int or isinstance(value, np.integer):
            return int(value) if least <= value <= greatest else None
        return any_value(value)

    def text(value: Any) -> Scalar:
        return value.encode(errors="surrogatepass") if type(value) is str else any_value(value)

    def microseconds(value: Any) -> Scalar:
        if type(value) is datetime.datetime and (value.utcoffset() is None) == (not stored.tz):
            return (value - epoch) // _MICROSECOND
        return any_value(value)

    if pa.types.is_integer(stored):
        least, greatest = integer_range(stored)
        return integer
    if pa.types.is_timestamp(stored) and stored.unit == "us":
        epoch = _EPOCH.replace(tzinfo=datetime.UTC) if stored.tz else _EPOCH
        return microseconds
    return text if is_string(stored) else any_value


def _wrong_key(table: TableDefinition, key: object) -> QueryError:
    names = tuple(table.columns[position].name for position in table.key)
    shape = f"a value of {names[0]!r}" if len(names) == 1 else f"a tuple of {names}"
    return QueryError(f"a key of table {table.name!r} is {shape}, not {shown(key)}")


def _key_columns(table: TableDefinition, keys: Any) -> list[Any]:
    if frames.is_frame(keys):
        keys = dict(frames.frame_columns(keys))
    elif hasattr(keys, "__arrow_c_stream__") and hasattr(keys, "columns"):
        arrow = pa.table(keys)
        keys = dict(zip(arrow.column_names, arrow.columns, strict=True))
    if isinstance(keys, Mapping):
        given = {table.find(str(name)): values for name, values in keys.items()}
        if not given.keys() >= set(table.key):
            raise _wrong_key(table, list(keys))
        columns = [_listed(given[position]) for position in table.key]
        if len(set(map(len, columns))) > 1:
            raise QueryError("the columns of the keys differ in length")
        return columns
    listed = _listed(keys)
    if len(table.key) == 1 and not (len(listed) and isinstance(listed[0], tuple)):
        return [listed]
    for key in listed:
        if not isinstance(key, tuple) or len(key) != len(table.key):
            raise _wrong_key(table, key)
    return [[key[part] for key in listed] for part in range(len(table.key))]


def _listed(keys: Any) -> Any:
    try:
        return frames.without_pandas(as_column("", list(keys) if isinstance(keys, set) else keys))
    except SchemaError:
        raise QueryError(f"keys must be a list or an array, not {shown(keys)}") from None


def _key_column(values: Any, column: Column, encode: Callable[[Any], Scalar]) -> Chunked:
    try:
        return to_column(values, column)
    except MisfitError:  # a number that the column cannot hold is not found, and no error
        objects = values.to_pylist() if isinstance(values, pa.ChunkedArray) else values
        return pa.chunked_array([scalars_to_array(list(map(encode, objects)), column.stored_type)])
