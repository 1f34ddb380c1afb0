"""Splits a CSV file into cells of text, a block at a time, and loses no row on the way.

Arrow splits fast, but it says little about a ragged row, and lets a stray quote swallow the rows
after it. So Python's strict reader first goes over any block whose quotes or widths are odd.
"""

import io
from collections.abc import Iterable, Iterator, Sequence
from functools import partial, reduce
from itertools import chain, islice
from typing import NamedTuple, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from pystore.errors import SchemaError
from pystore.files.csv_layout import Layout, Record, joined, split_records
from pystore.files.sources import ARROW_BLOCK, count_lines, read_block, read_line
from pystore.files.text_column import LineOf
from pystore.schema.types import Array

_QUOTE = ord('"')


class Cells(NamedTuple):
    columns: Sequence[Array]
    line_of: LineOf


def read_cells(text: TextIO, layout: Layout, nulls: Sequence[str]) -> Iterator[Cells]:
    """`text` is at the start of the file."""
    for _ in range(layout.lines_before_rows):
        read_line(text)
    line = layout.lines_before_rows + 1
    while block := read_block(text):
        rows = None if layout.padded else _split_if_regular(block.encode(), layout, nulls)
        if rows is None:
            block, tidy, lines = _check(block, text, line, layout)
            rows = _split(tidy, layout, nulls, len(tidy) + 1)
            line_of: LineOf = lines.__getitem__
        else:
            line_of = partial(_find_line, block, line, layout)
        yield _without_fillers(
            Cells([part.combine_chunks() for part in rows.columns], line_of), layout
        )
        line += count_lines(block)


def _split(data: bytes, layout: Layout, nulls: Sequence[str], block_size: int) -> pa.Table:
    names = [str(number) for number in range(layout.width)]
    rows: pa.Table = pyarrow.csv.read_csv(
        # Arrow refuses input of no bytes, and would drop a leading U+FEFF as a byte-order mark.
        pa.BufferReader(b"\n" + data),
        pyarrow.csv.ReadOptions(column_names=names, block_size=block_size),
        pyarrow.csv.ParseOptions(delimiter=layout.separator, newlines_in_values=b'"' in data),
        pyarrow.csv.ConvertOptions(
            check_utf8=False,
            column_types=dict.fromkeys(names, pa.string()),
            null_values=["", *nulls],
            strings_can_be_null=True,
            quoted_strings_can_be_null=layout.quotes_everything,
        ),
    )
    return rows


def _split_if_regular(data: bytes, layout: Layout, nulls: Sequence[str]) -> pa.Table | None:
    if b'"' in data and not _quotes_pair_up(data, layout.separator):
        return None
    try:
        return _split(data, layout, nulls, ARROW_BLOCK)
    except pa.ArrowInvalid:
        return None


def _quotes_pair_up(data: bytes, separator: str) -> bool:
    """Whether quotes in turn open at the start of a cell and close at its end, or are doubled."""
    codes = np.frombuffer(b"\n" + data + b"\n", np.uint8)
    quotes = np.flatnonzero(codes == _QUOTE)
    is_edge = np.zeros(256, bool)
    is_edge[list(f'"\r\n{separator}'.encode())] = True
    opens, closes = quotes[::2], quotes[1::2]
    return len(opens) == len(closes) and bool(
        is_edge[codes[opens - 1]].all() and is_edge[codes[closes + 1]].all()
    )


def _records(lines: Iterable[str], line: int, layout: Layout) -> Iterator[Record]:
    return split_records(lines, layout.separator, line, padded=layout.padded)


def _check(block: str, rest: TextIO, line: int, layout: Layout) -> tuple[str, bytes, list[int]]:
    """Raises for a malformed row. Gives the block with the end of its last row, the rows as Arrow
    can split them, and their lines."""
    lines = chain(io.StringIO(block, newline=""), iter(partial(read_line, rest), ""))
    taken, tidy, numbers, size = [], [], [], 0
    for record in _records(lines, line, layout):
        taken.append(record.text)
        if len(record.cells) == layout.width:
            numbers.append(record.line)
            if layout.padded:
                tidy.append(joined(map(str.strip, record.cells), layout.separator))
            else:
                tidy.append(record.text)
        elif record.filled:
            raise SchemaError(
                f"line {record.line} has the wrong number of cells ({len(record.cells)}, not"
                f" {layout.width}); mend the line, or see --separator and --skip"
            )
        size += len(record.text)
        if size >= len(block):
            break
    return "".join(taken), "".join(tidy).encode(), numbers


def _find_line(block: str, line: int, layout: Layout, row: int) -> int:
    records = _records(io.StringIO(block, newline=""), line, layout)
    return next(islice((record.line for record in records if record.cells), row, None))


def _without_fillers(cells: Cells, layout: Layout) -> Cells:
    """Drops rows that hold nothing, and the headers inside files that were joined end to end."""
    fillers = [_rows_like(cells.columns, [""] * layout.width)]
    if layout.header and len(layout.header) == layout.width > 1:
        fillers.append(_rows_like(cells.columns, layout.header))
    is_filler = reduce(np.logical_or, fillers)
    if not is_filler.any():
        return cells
    kept = np.flatnonzero(~is_filler)
    columns = [column.take(kept) for column in cells.columns]
    return Cells(columns, lambda row: cells.line_of(int(kept[row])))


def _rows_like(columns: Sequence[Array], wanted: Sequence[str]) -> NDArray[np.bool_]:
    like = np.ones(len(columns[0]), bool)
    for column, text in zip(columns, wanted, strict=True):
        trimmed = pc.ascii_trim_whitespace(column).fill_null("")
        like &= pc.equal(trimmed, text).to_numpy(zero_copy_only=False)
        if not like.any():
            break
    return like
