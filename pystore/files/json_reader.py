"""Reads JSON Lines, with types from the whole file.

Arrow reads the values, but it refuses a key whose values are of several kinds, and rounds integers
that are too long. Python's reader turns the values of such keys into text first, and they are then
typed like the cells of a CSV file.
"""

import io
import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from decimal import Decimal
from functools import partial
from itertools import islice
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from pystore.errors import SchemaError
from pystore.files.moments import moments
from pystore.files.reader import Reader, Types, check_names
from pystore.files.sources import ARROW_BLOCK, count_lines, read_block
from pystore.files.text_column import TextColumn, families, settle
from pystore.schema.types import Array

_EXACT_IN_DOUBLES = 2**53
_STRETCH = 450_000


class _Fraction(float):
    """A float that remembers how it was written."""

    text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number.text = text
        return number


class JsonReader(Reader):
    def survey(self, progress: Callable[[], None]) -> pa.Schema:
        self._as_text: set[str] = set()
        try:
            schema, is_doubtful = self._observe(progress)
        except (pa.ArrowInvalid, pa.ArrowTypeError, OverflowError, SchemaError):
            schema, is_doubtful = None, True
        if is_doubtful:
            self._as_text = self._irregular_keys(progress)
        if schema is None or self._as_text:
            schema, _ = self._observe(progress)
        if not schema.names:
            raise SchemaError("the file is empty")
        check_names(schema.names)
        settle(self._columns.values(), prefer_verbatim=True)
        self.note_spoilers(self._columns.values())
        self._schema = pa.schema((field.name, self._read_as(field)) for field in schema)
        return pa.schema(
            (field.name, self._columns.get(field.name, field).type) for field in self._schema
        )

    def batches(self, wanted: Types) -> Iterator[pa.RecordBatch]:
        for _, block in self._blocks():
            rows = self._parse(block, self._schema)
            arrays = [
                self._columns[name].convert(column.combine_chunks())
                if name in self._columns and not wanted.is_text(name)
                else column.combine_chunks()
                for name, column in zip(rows.column_names, rows.columns, strict=True)
            ]
            yield pa.record_batch(arrays, names=rows.column_names)

    def _blocks(self) -> Iterator[tuple[int, str]]:
        line = 1
        with self.source.open_text(self.request.options.encoding) as text:
            while block := read_block(text):
                if not block.isspace():
                    yield line, block
                line += count_lines(block)

    def _parse(self, block: str, known: pa.Schema) -> pa.Table:
        """Has every column of `known`, and any others in the types that their values have."""
        if self._as_text:
            block = "\n".join(
                json.dumps(row | {key: _text(row[key]) for key in self._as_text & row.keys()})
                for row in _objects(1, block)
            )
        data = block.encode()
        if _has_long_line(data):
            return _table_of(list(_objects(1, block)), known)
        rows: pa.Table = pyarrow.json.read_json(
            pa.BufferReader(data),
            pyarrow.json.ReadOptions(block_size=ARROW_BLOCK),
            pyarrow.json.ParseOptions(explicit_schema=known),
        )
        return rows

    def _observe(self, progress: Callable[[], None]) -> tuple[pa.Schema, bool]:
        """The types that JSON itself gives, and whether a number in them may have been rounded."""
        self._columns: dict[str, TextColumn] = {}
        schema = pa.schema([])
        long: set[str] = set()
        for line, block in self._blocks():
            rows = self._parse(block, self._text_fields())
            found = pa.schema((field.name, _without_times(field.type)) for field in rows.schema)
            schema = pa.unify_schemas([schema, found], promote_options="permissive")
            long |= {name for name in found.names if any(map(_has_long_numbers, rows[name].chunks))}
            for field in found:
                if field.type == pa.string() and field.name not in self._columns:
                    self._columns[field.name] = self._text_column(field.name)
            if any(map(pa.types.is_timestamp, rows.schema.types)):
                rows = self._parse(block, self._text_fields())
            for name, column in self._columns.items():
                column.observe(rows[name].combine_chunks(), partial(_find_line, line, block))
            progress()
        empty = (pa.array([], schema.field(name).type) for name in long)
        return schema, any(list(_leaves(array, pa.float64())) for array in empty)

    def _text_fields(self) -> pa.Schema:
        return pa.schema((name, pa.string()) for name in self._columns)

    def _irregular_keys(self, progress: Callable[[], None]) -> set[str]:
        kinds: dict[tuple[str, ...], set[str]] = defaultdict(set)
        for line, block in self._blocks():
            for row in _objects(line, block):
                _collect_kinds(row, (), kinds)
            progress()
        fine = ({"int", "float"}, {"int", "long"})
        irregular = {
            path[0]
            for path, seen in kinds.items()
            if "too long" in seen or (len(seen) > 1 and seen not in fine)
        }
        # Writing a row again would round these to doubles.
        exact = {path[0] for path in kinds if path and self._is_decimal(path[0])}
        return irregular | exact if irregular else set()

    def _is_decimal(self, name: str) -> bool:
        declared = self.declared.get(name)
        return declared is not None and pa.types.is_decimal(declared)

    def _read_as(self, field: "pa.Field[Any]") -> Any:
        if field.type == pa.float64() and self._is_decimal(field.name):
            return self.declared.get(field.name)
        return field.type

    def _text_column(self, name: str) -> TextColumn:
        options, declared = self.request.options, self.declared.get(name)
        if declared is not None or name in self._as_text:
            return TextColumn(name, families(declared, options), declared)
        # JSON has numbers and booleans of its own, so a string is text unless it is a date.
        return TextColumn(name, [moments(options.dates)])


def _lines(first: int, block: str) -> Iterator[tuple[int, str]]:
    numbered = enumerate(io.StringIO(block, newline=""), first)
    return ((number, line) for number, line in numbered if not line.isspace())


def _find_line(first: int, block: str, row: int) -> int:
    # A line that holds several objects leaves fewer lines than rows.
    return max(number for number, _ in islice(_lines(first, block), row + 1))


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(row := dict(pairs)) < len(pairs):
        raise ValueError("a key is given twice")
    return row


def _objects(first: int, block: str) -> Iterator[dict[str, Any]]:
    decoder = json.JSONDecoder(parse_float=_Fraction, object_pairs_hook=_unique_keys)
    for number, line in _lines(first, block):
        try:
            row = decoder.decode(line)
        except (ValueError, RecursionError) as error:
            problem = f"is not valid JSON ({getattr(error, 'msg', error)})"
        else:
            if isinstance(row, dict):
                yield row
                continue
            problem = "is not a JSON object"
        raise SchemaError(f"line {number} {problem}; JSON Lines has one whole object on each line")


def _has_long_line(data: bytes) -> bool:
    """Arrow refuses a line of a million bytes, and such a line covers one of these stretches."""
    starts = range(0, len(data) - _STRETCH, _STRETCH)
    return any(data.find(b"\n", start, start + _STRETCH) < 0 for start in starts)


def _table_of(rows: list[dict[str, Any]], known: pa.Schema) -> pa.Table:
    types = dict(zip(known.names, known.types, strict=True))
    columns: dict[str, Array] = {}
    for name in dict.fromkeys([*types, *(key for row in rows for key in row)]):
        values = [row.get(name) for row in rows]
        if name in types and pa.types.is_decimal(types[name]):
            values = [None if value is None else Decimal(str(_text(value))) for value in values]
        columns[name] = pa.array(values, types.get(name))
    return pa.table(columns)


def _collect_kinds(value: Any, path: tuple[str, ...], kinds: dict[Any, set[str]]) -> None:
    if type(value) is int and abs(value) > _EXACT_IN_DOUBLES:
        kinds[path].add("long" if -(2**63) <= value < 2**63 else "too long")
    elif isinstance(value, float):
        kinds[path].add("float" if abs(value) < float("inf") else "too long")
    elif value is not None:
        kinds[path].add(type(value).__name__)
    if isinstance(value, dict):
        for key, item in value.items():
            _collect_kinds(item, (*path, key), kinds)
    elif isinstance(value, list):
        for item in value:
            _collect_kinds(item, (*path, "[]"), kinds)


def _text(value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return value
    return value.text if isinstance(value, _Fraction) else json.dumps(value, ensure_ascii=False)


def _without_times(type: Any) -> Any:
    """Arrow takes some strings for timestamps, block by block, and drops their zones."""
    if pa.types.is_struct(type):
        return pa.struct((field.name, _without_times(field.type)) for field in type)
    if pa.types.is_list(type):
        return pa.list_(_without_times(type.value_type))
    return pa.string() if pa.types.is_timestamp(type) else type


def _leaves(array: Array, type: pa.DataType) -> Iterator[Array]:
    """The arrays of this type inside `array`."""
    if pa.types.is_struct(array.type):
        for child in array.flatten():
            yield from _leaves(child, type)
    elif pa.types.is_list(array.type):
        yield from _leaves(array.flatten(), type)
    elif array.type == type:
        yield array


def _has_long_numbers(array: Array) -> bool:
    numbers = (*_leaves(array, pa.int64()), *_leaves(array, pa.float64()))
    sizes = (pc.abs(leaf.cast(pa.float64(), safe=False)) for leaf in numbers)
    return any(pc.greater_equal(size, float(_EXACT_IN_DOUBLES)).true_count for size in sizes)
