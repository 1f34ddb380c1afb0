"""Arrow's readers pass on values that their type forbids, and that nothing could read back."""

from typing import Any

import numpy as np
import pyarrow as pa

from pystore.schema.misfit import MisfitError, first_failure
from pystore.schema.types import Array

_OFFSETS: dict[int, np.dtype[Any]] = {
    pa.string().id: np.dtype(np.int32),
    pa.large_string().id: np.dtype(np.int64),
}


def may_be_invalid(type: pa.DataType) -> bool:
    types = pa.types
    return type.id in _OFFSETS or any(
        test(type) for test in (types.is_decimal, types.is_time, types.is_date64)
    )


def check_valid(array: Array) -> None:
    """Raises `MisfitError` for text that is not UTF-8, a decimal of too many digits, and so on."""

    def works(start: int, stop: int) -> bool:
        try:
            array[start:stop].validate(full=True)
        except pa.ArrowInvalid:
            return False
        return True

    if len(array) and not _is_ascii(array) and not works(0, len(array)):
        what = "UTF-8" if array.type.id in _OFFSETS else array.type
        raise MisfitError(first_failure(len(array), works), f"the value is not valid {what}")


def _is_ascii(array: Array) -> bool:
    """One pass over the bytes, where Arrow's check goes value by value."""
    dtype = _OFFSETS.get(array.type.id)
    if dtype is None:
        return False
    _, offsets, data = array.buffers()
    ends = np.frombuffer(offsets, dtype, len(array) + 1, array.offset * dtype.itemsize)
    start, stop = int(ends[0]), int(ends[-1])
    return start == stop or bool(np.frombuffer(data, np.uint8)[start:stop].max() < 0x80)
