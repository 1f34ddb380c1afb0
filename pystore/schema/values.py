"""Single Python values of a column: keys, defaults and partition bounds."""

from collections.abc import Callable
from typing import Any

import pyarrow as pa

from pystore.errors import SchemaError
from pystore.native.program import Scalar
from pystore.schema.column import Column
from pystore.schema.misfit import MisfitError
from pystore.schema.objects import from_objects
from pystore.schema.scalars import array_to_scalars, scalars_to_array, stored_reader
from pystore.schema.stored import from_stored, to_stored


def to_scalars(values: list[Any], column: Column, what: str) -> list[Scalar]:
    """The kernels' values for these. `what` names them in a `SchemaError`."""
    try:
        return array_to_scalars(to_stored(from_objects(values, column.type), column))
    except MisfitError as misfit:
        raise SchemaError(f"{what} of column {column.name!r}: {misfit.reason}") from None


def value_reader(column: Column) -> Callable[[Any], object]:
    """The function from a kernel's value, not null, to the column's Python value."""
    if not column.converted or (pa.types.is_dictionary(column.type) and not column.opaque):
        return stored_reader(column.stored_type)

    def read(value: Scalar) -> object:
        stored = pa.chunked_array([scalars_to_array([value], column.stored_type)])
        return from_stored(stored, column)[0].as_py()

    return read
