"""Which segments overlap, going by the keys of their first and last rows."""

import heapq
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from pystore import native
from pystore.catalog import SegmentEntry, TableState
from pystore.catalog.dead import DeadRows
from pystore.schema import TableDefinition


class Span(NamedTuple):
    """A segment's ends, as ranks among those of the segments that it was measured with."""

    first: int
    last: int
    entry: SegmentEntry


def stored_plan(definition: TableDefinition, positions: Sequence[int]) -> native.Plan:
    """Reads these of the stored columns, hidden ones included."""
    outputs = [definition.stored_columns[position].at(position) for position in positions]
    return native.Plan(outputs, pa.schema([definition.stored_schema.field(at) for at in positions]))


def measure(state: TableState, entries: Sequence[SegmentEntry]) -> list[Span]:
    """In the order of their first rows. Segments that share a key count as overlapping."""
    definition, count = state.definition, len(entries)
    views = [entry.view_with(DeadRows()) for entry in entries]
    ends = native.Source(views, definition.fields, definition.key).take(
        np.tile(np.arange(count, dtype=np.int32), 2),
        np.array([0] * count + [entry.rows - 1 for entry in entries], np.uint32),
        stored_plan(definition, definition.total_order),
    )
    order = native.sort_order(ends)
    ranks = list(range(2 * count)) if order is None else np.argsort(order).tolist()
    return sorted(map(Span, ranks[:count], ranks[count:], entries))


def clusters(spans: Sequence[Span]) -> list[list[Span]]:
    """The smallest groups that do not overlap one another, in key order."""
    found: list[list[Span]] = []
    reach = -1
    for span in spans:
        if span.first > reach:
            found.append([])
        found[-1].append(span)
        reach = max(reach, span.last)
    return found


def sorted_runs(spans: Sequence[Span]) -> list[list[SegmentEntry]]:
    """The fewest lists of segments that can each be read one after another, in key order."""
    runs: list[list[SegmentEntry]] = []
    ends: list[tuple[int, int]] = []
    for span in spans:
        if ends and ends[0][0] < span.first:
            _, index = heapq.heappop(ends)
        else:
            index = len(runs)
            runs.append([])
        runs[index].append(span.entry)
        heapq.heappush(ends, (span.last, index))
    return runs
