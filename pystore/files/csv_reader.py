"""Reads CSV: its layout from the top of the file, and its types from all of it."""

import re
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat

import pyarrow as pa
import pyarrow.compute as pc

from pystore.errors import SchemaError
from pystore.files.csv_cells import Cells, read_cells
from pystore.files.csv_layout import SAMPLE_LINES, Layout, find_layout
from pystore.files.reader import Reader, Types, check_names
from pystore.files.sources import BLOCK_SIZE, read_line
from pystore.files.text_column import TextColumn, families, settle
from pystore.schema.types import Array


class CsvReader(Reader):
    def survey(self, progress: Callable[[], None]) -> pa.Schema:
        self._layout = layout = self._find_layout()
        if layout.title_lines:
            self.note(f"took the first {layout.title_lines} line(s) for a title, above the header")
        given = [*(layout.header or self.request.table_columns), *[""] * layout.width][
            : layout.width
        ]
        # A spreadsheet keeps the line breaks of a heading that was wrapped to fit its column.
        names = [
            re.sub(r"\s*[\t\r\n]\s*", " ", name) or f"column{number}"
            for number, name in enumerate(given, 1)
        ]
        check_names(names)
        columns = [
            TextColumn(name, families(type, self.request.options), type)
            for name, type in zip(names, map(self.declared.get, names), strict=True)
        ]
        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            for cells in self._cells():
                self._refuse_surplus(cells)
                list(pool.map(TextColumn.observe, columns, cells.columns, repeat(cells.line_of)))
                progress()
        # Where commas part the cells, a point in a number is a decimal point.
        settle(columns, prefer_verbatim=layout.separator == ",")
        self.note_spoilers(columns)
        # A separator at the end of each line makes a column without a name or a value.
        self._columns = {
            position: column
            for position, column in enumerate(columns)
            if given[position] or column.type != pa.null() or not layout.header
        }
        return pa.schema((column.name, column.type) for column in self._columns.values())

    def batches(self, wanted: Types) -> Iterator[pa.RecordBatch]:
        def convert(column: TextColumn, cells: Array) -> Array:
            return cells if wanted.is_text(column.name) else column.convert(cells)

        columns = self._columns.values()
        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            for cells in self._cells():
                arrays = pool.map(convert, columns, [cells.columns[n] for n in self._columns])
                yield pa.record_batch(list(arrays), names=[column.name for column in columns])

    def _find_layout(self) -> Layout:
        options = self.request.options
        lines: list[str] = []
        with self.source.open_text(options.encoding) as text:
            for _ in range(options.skip or 0):
                if not read_line(text):
                    break
            size = 0
            while len(lines) < SAMPLE_LINES and size < BLOCK_SIZE and (line := read_line(text)):
                lines.append(line)
                size += len(line)
        return find_layout(lines, options)

    def _cells(self) -> Iterator[Cells]:
        with self.source.open_text(self.request.options.encoding) as text:
            yield from read_cells(text, self._layout, self.request.options.nulls)

    def _refuse_surplus(self, cells: Cells) -> None:
        """Rows may end with a spare separator that the header lacks, but not with a value."""
        header = self._layout.header
        for surplus in cells.columns[len(header) :] if header else ():
            is_filled = pc.not_equal(pc.ascii_trim_whitespace(surplus), "")
            if is_filled.true_count:
                line = cells.line_of(pc.index(is_filled, True).as_py())
                raise SchemaError(f"line {line} has more cells than the header")
