"""Rows that wait for the table's lock on disk, because they do not fit in memory."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from pystore.native.program import Field
from pystore.schema import TableDefinition
from pystore.segment import NewSegment
from pystore.write.arrange import Part
from pystore.write.batch import Batch
from pystore.write.workspace import Workspace


class Spilled(NamedTuple):
    """A scratch segment. After the table's columns come the row numbers, and then the masks."""

    segment: NewSegment
    fields: list[Field]
    absent: list[int]
    has_deletes: bool

    def load(self, table: TableDefinition, workspace: Workspace) -> Batch:
        """Gives the rows, in key order, and frees the file."""
        read = workspace.read(self.segment, self.fields)
        workspace.writer.discard(self.segment)
        width = len(table.columns)
        rows = pa.Table.from_arrays(read.columns[:width], schema=table.row_schema)
        numbers, *masks = (column.to_numpy() for column in read.columns[width:])
        absent = dict(zip(self.absent, masks, strict=False))
        deletes = masks[-1] if self.has_deletes else None
        return Batch(rows, self.segment.stored.decoded_size, absent, deletes, (numbers,))


def spill(batch: Batch, parts: list[Part], workspace: Workspace) -> list[Spilled]:
    numbers = np.concatenate(
        [np.arange(n.start, n.stop) if isinstance(n, range) else n for n in batch.origins]
    )
    masks = [*batch.absent.values(), *([] if batch.deletes is None else [batch.deletes])]
    columns = [*batch.rows.columns, *(pa.chunked_array([extra]) for extra in (numbers, *masks))]
    fields = [Field(id, column.type) for id, column in enumerate(columns)]
    rows = pa.table(columns, [str(field.id) for field in fields])
    segments = workspace.write(rows, range(len(fields)), parts, batch.row_bytes, scratch=True)
    return [Spilled(new, fields, list(batch.absent), batch.deletes is not None) for new in segments]
