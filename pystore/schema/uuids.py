"""UUIDs to and from their usual text."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pystore.schema.types import Array, as_buffer

_TEXT = r"^[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}$"
_DASHES = [8, 12, 16, 20]
_NIL = "00000000-0000-0000-0000-000000000000"


def uuid_to_text(array: Array, target: pa.DataType) -> Array:
    digits = _bytes(array.fill_null(bytes(16))).tobytes().hex().encode()
    text = np.insert(np.frombuffer(digits, np.uint8).reshape(-1, 32), _DASHES, ord("-"), axis=1)
    return _like(array, np.ascontiguousarray(text), len(_NIL)).cast(pa.large_binary()).cast(target)


def uuid_from_text(array: Array, target: pa.DataType) -> Array:
    text = array.cast(pa.large_string()).fill_null(_NIL)
    if pc.match_substring_regex(text, _TEXT).false_count:
        raise pa.ArrowInvalid("not a UUID")
    digits = _bytes(pc.replace_substring(text, "-", "").cast(pa.binary(32)))
    return _like(array, bytes.fromhex(digits.tobytes().decode()), 16)


def _bytes(array: Array) -> memoryview:
    width = array.type.byte_width
    return memoryview(array.buffers()[1])[array.offset * width :][: len(array) * width]


def _like(array: Array, data: object, width: int) -> Array:
    """Fixed-size values that are null where `array` is."""
    values = pa.Array.from_buffers(pa.binary(width), len(array), [None, as_buffer(data)])
    return pc.if_else(array.is_valid(), values, None)
