"""Types, table definitions and partition rules."""

from pystore.schema.column import RANK, WRITE_NUMBER, Column
from pystore.schema.definition import TableDefinition, fold_case
from pystore.schema.scalars import array_to_scalars, scalars_to_array
from pystore.schema.splits import Split, partition_outcomes
from pystore.schema.stored import from_stored, table_from_stored, to_stored
from pystore.schema.types import integer_range, kind_of

__all__ = [
    "RANK",
    "WRITE_NUMBER",
    "Column",
    "Split",
    "TableDefinition",
    "array_to_scalars",
    "fold_case",
    "from_stored",
    "integer_range",
    "kind_of",
    "partition_outcomes",
    "scalars_to_array",
    "table_from_stored",
    "to_stored",
]
