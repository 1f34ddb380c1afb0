"""Changes to a definition. None of them needs a stored row to change."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import pyarrow as pa

from pystore.errors import LimitError, SchemaError
from pystore.native.program import Scalar
from pystore.schema import frames
from pystore.schema.checks import as_type, check_definition, check_name
from pystore.schema.column import Column
from pystore.schema.definition import TableDefinition
from pystore.schema.limits import MAX_DEFAULT_BYTES
from pystore.schema.types import integer_range
from pystore.schema.values import to_scalars


def add_column(
    table: TableDefinition,
    name: str,
    type: object,
    *,
    default: object = None,
    aggregate: str | None = None,
) -> TableDefinition:
    if table.find(check_name(name, "column")) is not None:
        raise SchemaError(f"table {table.name!r} already has a column {name!r}")
    arrow = pa.field(name, as_type(type, name))
    column = Column(table.next_id, arrow, aggregate=aggregate, added=True)
    (value,) = to_scalars([default], column, "the default")
    if isinstance(value, bytes) and len(value) > MAX_DEFAULT_BYTES:
        raise LimitError(f"the default of column {name!r} is over {MAX_DEFAULT_BYTES:,} bytes")
    columns = (*table.columns, replace(column, default=value))
    return check_definition(replace(table, columns=columns, next_id=table.next_id + 1))


def drop_column(table: TableDefinition, name: str) -> TableDefinition:
    position = table.position(name)
    column, rule = table.columns[position], table.archive
    for needed, role in (
        (position in table.key, "part of the key"),
        (position == table.sequence, "the sequence"),
        (any(split.column == column.id for split in table.partition_by), "a partition column"),
        (
            rule and rule.older_than is not None and rule.column == column.name,
            "the archive's column",
        ),
        (len(table.columns) == 1, "the only column"),
    ):
        if needed:
            raise SchemaError(f"cannot drop {column.name!r} of table {table.name!r}: it is {role}")
    return replace(
        table,
        columns=table.columns[:position] + table.columns[position + 1 :],
        key=tuple(part - (part > position) for part in table.key),
        sequence=None if table.sequence is None else table.sequence - (table.sequence > position),
        metadata=tuple(frames.with_column_changed(dict(table.metadata), column.name, None).items()),
    )


def rename_column(table: TableDefinition, old: str, new: str) -> TableDefinition:
    position = table.position(old)
    if table.find(check_name(new, "column")) not in (None, position):
        raise SchemaError(f"table {table.name!r} already has a column {new!r}")
    if table.archive and table.archive.column == table.columns[position].name:
        table = replace(table, archive=table.archive._replace(column=new))
    return _with_field(table, position, table.columns[position].arrow.with_name(new))


def widen_column(table: TableDefinition, name: str, type: object) -> TableDefinition:
    position = table.position(name)
    column, wider = table.columns[position], as_type(type, name)
    if wider == column.type:
        return table
    if not widens(column.type, wider):
        raise SchemaError(
            f"cannot widen {column.name!r} of table {table.name!r} from {column.type} to {wider}: "
            "an integer widens to one that holds all its values, and a decimal to a larger "
            "precision of the same scale, up to 38 digits"
        )
    numpy_type = str(wider) if pa.types.is_integer(wider) else None
    return _with_field(table, position, column.arrow.with_type(wider), numpy_type)


def widens(narrow: pa.DataType, wide: pa.DataType) -> bool:
    """Whether values stored as `narrow` read unchanged as `wide`."""
    if pa.types.is_integer(narrow) and pa.types.is_integer(wide):
        (least, greatest), (lower, higher) = integer_range(narrow), integer_range(wide)
        return lower <= least and greatest <= higher
    if pa.types.is_decimal(narrow) and pa.types.is_decimal(wide):
        return bool(narrow.scale == wide.scale and narrow.precision <= wide.precision <= 38)
    return False


def with_categories(
    table: TableDefinition, categories: Mapping[int, Sequence[Scalar]]
) -> TableDefinition:
    """The table with other known entries for the dictionary columns with these ids."""
    columns = tuple(
        replace(column, categories=tuple(categories.get(column.id, column.categories)))
        for column in table.columns
    )
    return replace(table, columns=columns)


def _with_field(
    table: TableDefinition,
    position: int,
    arrow: "pa.Field[pa.DataType]",
    numpy_type: str | None = None,
) -> TableDefinition:
    columns = list(table.columns)
    notes = frames.with_column_changed(
        dict(table.metadata), columns[position].name, arrow.name, numpy_type
    )
    columns[position] = replace(columns[position], arrow=arrow)
    return replace(table, columns=tuple(columns), metadata=tuple(notes.items()))
