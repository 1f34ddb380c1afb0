"""How a table is stored."""

from collections import Counter
from dataclasses import dataclass

import pyarrow as pa

from pystore.catalog import TableState
from pystore.schema import Column


@dataclass(frozen=True)
class ColumnInfo:
    """How one column is stored."""

    type: pa.DataType
    encodings: tuple[str, ...]
    """The encodings in use, the one that most rows have first."""
    bytes: int
    """Its stored size, with its index and its dead rows."""
    index: str | None
    aggregate: str | None


@dataclass(frozen=True)
class TableInfo:
    """How the newest version of a table is stored. Sizes leave out what only old versions need."""

    name: str
    model: str
    key: tuple[str, ...]
    sequence: str | None
    version: int
    rows: int
    dead_rows: int
    """Deleted or replaced rows that compaction has yet to remove."""
    tombstones: int
    segments: int
    partitions: int
    local_bytes: int
    archive_bytes: int
    columns: dict[str, ColumnInfo]


def describe(state: TableState) -> TableInfo:
    """The state must be pinned."""
    definition, entries = state.definition, state.entries.values()
    sequence = definition.sequence
    return TableInfo(
        name=definition.name,
        model=definition.model,
        key=tuple(definition.columns[position].name for position in definition.key),
        sequence=None if sequence is None else definition.columns[sequence].name,
        version=state.stamp.changed,
        rows=state.live_rows,
        dead_rows=sum(entry.dead_rows for entry in state.segments),
        tombstones=sum(entry.live_rows for entry in state.tombstones),
        segments=len(state.segments),
        partitions=len({entry.partition for entry in state.segments}),
        local_bytes=state.size,
        archive_bytes=sum(entry.stored.object_size for entry in entries),
        columns={column.name: _describe_column(state, column) for column in definition.columns},
    )


def _describe_column(state: TableState, column: Column) -> ColumnInfo:
    rows_by_encoding: Counter[str] = Counter()
    size = 0
    for entry in state.segments:
        if (summary := entry.segment.summary(column.field)) is not None:
            rows_by_encoding.update(dict.fromkeys(summary.encodings, entry.rows))
            if entry.stored.url:
                size += int(entry.stub.places["stored"][entry.segment.pages(column.id)[:, 0]].sum())
            else:
                size += summary.size
    encodings = tuple(encoding for encoding, _ in rows_by_encoding.most_common())
    return ColumnInfo(column.type, encodings, size, column.index, column.aggregate)
