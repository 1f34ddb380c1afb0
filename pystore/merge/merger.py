"""Merging streams of sorted tables into one."""

from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa

from pystore import native
from pystore.segment.writer import decoded_size


class _Input:
    """A stream, with its next rows at hand."""

    def __init__(self, stream: Iterable[pa.Table]) -> None:
        self._stream = iter(stream)
        self._row_size = 1.0
        self.rows: pa.Table | None = None
        self.exhausted = False

    def fill(self, size: int) -> None:
        while not self.exhausted and (
            self.rows is None or self.rows.num_rows * self._row_size < size
        ):
            more = next(self._stream, None)
            if more is None:
                self.exhausted = True
            elif more.num_rows:
                self._row_size = max(decoded_size(more) / more.num_rows, 1.0)
                self.rows = more if self.rows is None else pa.concat_tables([self.rows, more])

    def take(self, count: int) -> pa.Table:
        rows = self.rows
        assert rows is not None
        self.rows = rows.slice(count) if count < rows.num_rows else None
        return rows.slice(0, count)


def merge_sorted(
    streams: Sequence[Iterable[pa.Table]], key: Sequence[int], size: int, threads: int = 1
) -> Iterator[pa.Table]:
    """The rows of all streams in the order of the columns at `key`. Ties go to the earlier stream.

    At least `size` bytes of each stream are kept at hand, so that one step moves many rows however
    finely the streams interleave. Rows that nothing overlaps are passed on without a copy.
    """
    inputs = [_Input(stream) for stream in streams]
    key = list(key)
    while True:
        for source in inputs:
            source.fill(size)
        inputs = [source for source in inputs if source.rows is not None]
        if not inputs:
            return
        counts = _safe_counts(inputs, key)
        parts = [source.take(count) for source, count in zip(inputs, counts, strict=True) if count]
        merged = parts[0] if len(parts) == 1 else pa.concat_tables(parts)
        if key and len(parts) > 1:
            order = native.merge_order(merged.select(key), [part.num_rows for part in parts])
            if order is not None:
                merged = native.take_rows(merged, order, threads)
        del parts
        yield merged
        del merged


def _safe_counts(inputs: list[_Input], key: list[int]) -> list[int]:
    """How many rows of each input no row that is still to come can precede."""
    tables = [source.rows for source in inputs if source.rows is not None]
    unfinished = [index for index, source in enumerate(inputs) if not source.exhausted]
    if len(tables) == 1 or not unfinished:
        return [table.num_rows for table in tables]
    if not key:
        return [table.num_rows * (index <= unfinished[0]) for index, table in enumerate(tables)]
    keys = [table.select(key) for table in tables]
    ends = pa.concat_tables([keys[index].slice(keys[index].num_rows - 1) for index in unfinished])
    order = native.sort_order(ends)
    lowest = 0 if order is None else int(order[0])
    bound = ends.slice(lowest, 1)
    return [
        native.rows_before(rows, bound, inclusive=index <= unfinished[lowest])
        for index, rows in enumerate(keys)
    ]


def cut(tables: Iterable[pa.Table], size: int, max_rows: int) -> Iterator[pa.Table]:
    """The same rows, regrouped into tables that have reached `size` bytes or `max_rows` rows."""
    held: list[pa.Table] = []
    held_rows, held_size = 0, 0.0
    for table in tables:
        row_size = max(decoded_size(table) / max(table.num_rows, 1), 1.0)
        while table.num_rows:
            room = min(max_rows - held_rows, int((size - held_size) / row_size) + 1)
            held.append(table.slice(0, room))
            table = table.slice(held[-1].num_rows)
            held_rows += held[-1].num_rows
            held_size += held[-1].num_rows * row_size
            if held_rows == max_rows or held_size >= size:
                yield pa.concat_tables(held)
                held, held_rows, held_size = [], 0, 0.0
    if held:
        yield pa.concat_tables(held)
