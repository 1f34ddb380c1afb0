"""Sorted runs that wait on disk for the table's lock, and are then read as one."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from pystore import merge, native
from pystore.schema import TableDefinition
from pystore.write.arrange import Part, spelled_out
from pystore.write.batch import Batch
from pystore.write.sizes import ROW_OVERHEAD, even_cuts
from pystore.write.workspace import Workspace


class Layout(NamedTuple):
    """After the table's columns come the rows' numbers, and then these masks."""

    table: TableDefinition
    absent: tuple[int, ...]
    has_deletes: bool


def spill(
    table: TableDefinition, batch: Batch, parts: list[Part], workspace: Workspace
) -> tuple[Layout, dict[str, list[merge.Run]]]:
    """Gives one run for each partition."""
    layout = Layout(table, tuple(sorted(batch.absent)), batch.deletes is not None)
    numbers = [np.arange(n.start, n.stop) if isinstance(n, range) else n for n in batch.origins]
    masks = [batch.absent[position] for position in layout.absent]
    masks += [] if batch.deletes is None else [batch.deletes]
    columns = [*batch.rows.columns, pa.chunked_array(numbers), *(pa.array(m) for m in masks)]
    rows = pa.table(columns, [str(position) for position in range(len(columns))])

    def in_order(part: Part) -> Iterator[pa.Table]:
        order = spelled_out(part.order, len(rows))
        for start, stop in even_cuts(len(order), workspace.segment_rows(batch.row_bytes)):
            yield native.take_rows(rows, order[start:stop], workspace.threads)

    writer, size = workspace.writer, workspace.budget.segment
    return layout, {
        part.partition: [merge.spill(in_order(part), writer, size, workspace.threads)]
        for part in parts
    }


def merged(layout: Layout, runs: list[merge.Run], workspace: Workspace) -> Iterator[Batch]:
    """The rows of one partition's runs, by key and then as written."""
    budget, key = workspace.budget, layout.table.key
    tables = merge.merge_runs(runs, key, budget.merge, workspace.writer, workspace.threads)
    # Half a segment, since the merger's pieces and the fold's copies are in memory beside it.
    pieces = merge.cut(tables, budget.segment // 2, workspace.segment_rows(ROW_OVERHEAD))
    return map(partial(_as_batch, layout), pieces)


def _as_batch(layout: Layout, read: pa.Table) -> Batch:
    width = len(layout.table.columns)
    rows = pa.Table.from_arrays(read.columns[:width], schema=layout.table.row_schema)
    numbers, *masks = (column.to_numpy() for column in read.columns[width:])
    absent = dict(zip(layout.absent, masks, strict=False))
    return Batch(rows, rows.nbytes, absent, masks[-1] if layout.has_deletes else None, (numbers,))
