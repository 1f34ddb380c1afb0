"""A column of a table."""

from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from pystore.native.program import Expr, Field, Kind, Op, Scalar
from pystore.schema import types
from pystore.schema.lazy import Lazy


@dataclass(frozen=True, eq=False)
class Column:
    """Segments know a column by `id` alone, so everything else can change without a rewrite."""

    id: int
    arrow: "pa.Field[Any]"
    default: Scalar = None
    aggregate: str | None = None
    index: str | None = None
    added: bool = False  # made by add_column, so any write may leave it out
    categories: tuple[Scalar, ...] = ()  # the known entries of a dictionary column, in their order

    @Lazy
    def name(self) -> str:
        return self.arrow.name

    @Lazy
    def type(self) -> pa.DataType:
        type: pa.DataType = self.arrow.type
        return type

    @Lazy
    def stored_type(self) -> pa.DataType:
        return types.stored_type(self.type)

    @Lazy
    def kind(self) -> Kind:
        return types.kind_of(self.stored_type)

    @Lazy
    def opaque(self) -> bool:
        """Whether the stored bytes can only be fetched and tested for null."""
        return types.is_opaque(self.type)

    @Lazy
    def converted(self) -> bool:
        """Whether users see another type than the stored one."""
        return self.type != self.stored_type

    @Lazy
    def field(self) -> Field:
        return Field(self.id, self.stored_type, self.default)

    def at(self, position: int) -> Expr:
        """The expression that reads this column from that field of a source."""
        return Expr(Op.COLUMN, self.kind, value=position)


# Rows of duplicate tables are totally ordered by key, write number and rank. The names hold a
# character that users' names may not.
WRITE_NUMBER = Column(0, pa.field("\x1fwrite", pa.int64()))
RANK = Column(1, pa.field("\x1frank", pa.int64()), default=0)
FIRST_COLUMN_ID = 2
