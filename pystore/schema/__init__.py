"""Types, table definitions and partition rules."""

from pystore.schema.alter import (
    add_column,
    drop_column,
    rename_column,
    widen_column,
    with_categories,
)
from pystore.schema.column import RANK, WRITE_NUMBER, Column
from pystore.schema.declare import check_same_table, define_table
from pystore.schema.definition import TableDefinition, fold_case
from pystore.schema.rules import Hash, List, Range, Rule
from pystore.schema.scalars import array_to_scalars, scalars_to_array
from pystore.schema.splits import Split, partition_outcomes
from pystore.schema.stored import from_stored, table_from_stored, to_stored
from pystore.schema.types import integer_range, kind_of

__all__ = [
    "RANK",
    "WRITE_NUMBER",
    "Column",
    "Hash",
    "List",
    "Range",
    "Rule",
    "Split",
    "TableDefinition",
    "add_column",
    "array_to_scalars",
    "check_same_table",
    "define_table",
    "drop_column",
    "fold_case",
    "from_stored",
    "integer_range",
    "kind_of",
    "partition_outcomes",
    "rename_column",
    "scalars_to_array",
    "table_from_stored",
    "to_stored",
    "widen_column",
    "with_categories",
]
