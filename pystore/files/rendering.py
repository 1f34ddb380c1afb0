"""Values as text: plain, as CSV cells and as JSON."""

import json
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pystore.schema.nested import list_parts, make_list
from pystore.schema.stored import unwrap
from pystore.schema.types import Array, is_list, is_number, is_string

_TEXT = pa.large_string()
_ESCAPED_IN_JSON = '"\\' + bytes(range(32)).decode()


def _literal(text: str) -> Any:
    return pa.scalar(text, _TEXT)


def _join(*parts: Array | str, between: str = "") -> Array:
    texts = (_literal(part) if isinstance(part, str) else part for part in parts)
    return pc.binary_join_element_wise(*texts, _literal(between))


def _replace_where(text: Array, mask: Array, rewrite: Callable[[Array], Array]) -> Array:
    """Rewrites the few values that `mask` picks, so that the rest stay in Arrow."""
    if not mask.true_count:
        return text
    return pc.replace_with_mask(text, mask.fill_null(False), rewrite(text.filter(mask)))


def _each(rewrite: Callable[[str], str]) -> Callable[[Array], Array]:
    return lambda text: pa.array(map(rewrite, text.to_pylist()), _TEXT)


def _decoded(array: Array) -> Array:
    return array if array.type == pa.uuid() else unwrap(array)


def _json_string(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _spelled(value: Any) -> str | None:
    """For the few types that Arrow cannot spell."""
    if isinstance(value, bytes):
        return f"\\x{value.hex()}"
    if isinstance(value, pa.MonthDayNano):
        seconds = Decimal(value.nanoseconds).scaleb(-9).normalize()
        return f"{value.months} months {value.days} days {seconds:f} seconds"
    return None if value is None else str(value)


def _is_container(type: pa.DataType) -> bool:
    return is_list(type) or pa.types.is_map(type) or pa.types.is_struct(type)


def _json_objects(names: Sequence[str], columns: Sequence[Array], end: str = "}") -> Array:
    parts: list[Array | str] = []
    for name, column in zip(names, columns, strict=True):
        parts += [f"{',' if parts else '{'}{_json_string(name)}:", _json_values(column)]
    return _join(*parts, end)


def _json_containers(array: Array) -> Array:
    if not pa.types.is_struct(array.type):
        offsets, elements = list_parts(array)
        lists = make_list(offsets, _json_values(elements), array.is_null())
        return _join("[", pc.binary_join(lists, _literal(",")), "]")
    names = array.type.names
    objects = _json_objects(names, array.flatten()) if names else _literal("{}")
    return pc.if_else(array.is_valid(), objects, None)


def as_text(array: Array) -> Array:
    """Nulls stay null. Nested values become JSON, and bytes become `\\x` and hex digits."""
    array = _decoded(array)
    type = array.type
    if _is_container(type):
        return _json_containers(array)
    if pa.types.is_floating(type):
        text = array.cast(_TEXT)
        # Without its point, a whole float would read back as an integer.
        is_whole = pc.ascii_is_decimal(pc.ascii_ltrim(text, "-"))
        return _replace_where(text, is_whole, lambda whole: _join(whole, ".0"))
    if pa.types.is_decimal(type):
        text = array.cast(_TEXT)
        has_exponent = pc.match_substring(text, "E")
        return _replace_where(text, has_exponent, _each(lambda value: f"{Decimal(value):f}"))
    if pa.types.is_timestamp(type) and type.tz:
        # Arrow would drop the seconds of a local offset, which old dates have.
        array = array.cast(pa.timestamp(type.unit, "UTC"))
    if pa.types.is_timestamp(type) or pa.types.is_time(type):
        text = array.cast(_TEXT)
        zeros = {"s": 0, "ms": 3, "us": 6, "ns": 9}[type.unit]
        return pc.replace_substring(text, "." + "0" * zeros, "") if zeros else text
    if is_string(type) or is_number(type) or pa.types.is_boolean(type) or pa.types.is_date(type):
        return array.cast(_TEXT)
    if pa.types.is_duration(type):
        return _join(array.cast(_TEXT), f" {type.unit}")
    return pa.array(map(_spelled, array.to_pylist()), _TEXT)


def _bytes(text: Array) -> memoryview:
    """The values, end to end."""
    _, offsets, data = text.buffers()
    start, stop = np.frombuffer(offsets, np.int64)[[text.offset, text.offset + len(text)]]
    return memoryview(data if data is not None else b"")[start:stop]


def _containing(text: Array, characters: str) -> Array:
    """Which values have one of these ASCII characters. Mostly none do, which is quick to see."""
    data = bytes(_bytes(text))
    found = "".join(f"\\x{code:02x}" for code in characters.encode() if code in data)
    return pc.match_substring_regex(text, f"[{found}]") if found else pa.repeat(False, len(text))


def _csv_cells(array: Array, separator: str) -> Array:
    def quoted(cells: Array) -> Array:
        return _join('"', pc.replace_substring(cells, '"', '""'), '"')

    text = as_text(array)
    # An empty cell is null, so empty text is quoted.
    is_special = pc.or_(_containing(text, f'"\r\n{separator}'), pc.equal(text, _literal("")))
    return _replace_where(text, is_special, quoted).fill_null("")


def _json_values(array: Array) -> Array:
    array = _decoded(array)
    text = as_text(array)
    if pa.types.is_floating(array.type):
        # JSON has no NaN or infinity.
        has_no_digits = pc.match_substring(text, "n")
        text = _replace_where(text, has_no_digits, lambda words: _join('"', words, '"'))
    elif not (is_number(array.type) or array.type == pa.bool_() or _is_container(array.type)):
        escaped = _each(lambda value: _json_string(value)[1:-1])
        text = _join('"', _replace_where(text, _containing(text, _ESCAPED_IN_JSON), escaped), '"')
    return text.fill_null("null")


def csv_header(names: Sequence[str], separator: str) -> memoryview:
    return csv_lines(
        pa.record_batch([pa.array([name]) for name in names], names=[*names]), separator
    )


def csv_lines(batch: pa.RecordBatch, separator: str) -> memoryview:
    cells = [_csv_cells(column, separator) for column in batch.columns]
    return _bytes(_join(_join(*cells, between=separator), "\n"))


def json_lines(batch: pa.RecordBatch) -> memoryview:
    return _bytes(_json_objects(batch.schema.names, batch.columns, "}\n"))
