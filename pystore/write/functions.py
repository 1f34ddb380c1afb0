"""The fold functions. Each turns one column's values for every key into one value for each."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pystore import native
from pystore.schema import integer_range
from pystore.schema.misfit import MisfitError
from pystore.schema.types import Array, Chunked, as_buffer
from pystore.write.arrange import spelled_out
from pystore.write.batch import Mask, Rows

_LOW_WORD = (1 << 64) - 1


class History(NamedTuple):
    """A column's values, key after key, each key's oldest first."""

    values: Chunked
    starts: NDArray[np.int64]  # where each key begins
    given: Mask  # false where a row lacked the column; always true at a start


def take(values: Chunked, rows: NDArray[np.integer], threads: int = 1) -> Chunked:
    table = pa.Table.from_arrays([values], names=["values"])
    return native.take_rows(table, rows.astype(np.uint32, copy=False), threads).column(0)


def sort_ranks(values: Chunked) -> tuple[Rows, NDArray[np.int64]]:
    """The stable order of the values, nulls last, and each value's place in that order."""
    order = spelled_out(native.sort_order(pa.table([values], ["values"])), len(values))
    places = np.empty(len(values), np.int64)
    places[order] = np.arange(len(values))
    return order, places


def _counted(history: History) -> Mask:
    """The values that are given and not null."""
    if not history.values.null_count:
        return history.given
    valid: Mask = history.values.is_valid().to_numpy()
    return history.given & valid


def _last_of(history: History, wanted: Mask) -> Chunked:
    last = np.maximum.reduceat(np.where(wanted, np.arange(len(wanted)), 0), history.starts)
    return take(history.values, np.maximum(last, history.starts))


def _replace(history: History) -> Chunked:
    return _last_of(history, history.given)


def _replace_if_not_null(history: History) -> Chunked:
    return _last_of(history, _counted(history))


def _min(history: History) -> Chunked:
    order, places = sort_ranks(history.values)
    best = np.minimum.reduceat(np.where(history.given, places, len(places)), history.starts)
    return take(history.values, order[best])


def _max(history: History) -> Chunked:
    order, places = sort_ranks(history.values)
    best = np.maximum.reduceat(np.where(_counted(history), places, -1), history.starts)
    return take(history.values, np.where(best < 0, history.starts, order[best]))


def _sum(history: History) -> Chunked:
    """Raises `MisfitError` for the value at which a sum leaves the column's type."""
    array, counted = history.values.combine_chunks(), _counted(history)
    add = _add_floats if pa.types.is_floating(array.type) else _add_exactly
    sums = add(array, counted, history.starts)
    valid = np.logical_or.reduceat(counted, history.starts)
    validity = None if valid.all() else as_buffer(np.packbits(valid, bitorder="little"))
    buffers = [validity, as_buffer(sums)]
    return pa.chunked_array([pa.Array.from_buffers(array.type, len(valid), buffers)])


def _words(array: Array, dtype: str, per_value: int = 1) -> NDArray[Any]:
    stop = (array.offset + len(array)) * per_value
    return np.frombuffer(array.buffers()[1], dtype, stop)[array.offset * per_value :]


def _overflow(array: Array, start: int, outside: Mask) -> MisfitError:
    reason = f"the sum for this row's key overflows {array.type}"
    if not pa.types.is_floating(array.type):
        reason += "; widen_column can make room"
    return MisfitError(int(start + outside.argmax()), reason)


def _add_floats(array: Array, counted: Mask, starts: NDArray[np.int64]) -> NDArray[Any]:
    dtype = f"f{array.type.byte_width}"
    terms = np.where(counted, _words(array, dtype), -0.0).astype(np.float64, copy=False)
    with np.errstate(over="ignore", invalid="ignore"):
        sums: NDArray[Any] = np.add.reduceat(terms, starts).astype(dtype, copy=False)
        if not np.isfinite(sums).all():
            overflowed = ~np.isfinite(sums) & np.logical_and.reduceat(np.isfinite(terms), starts)
            if overflowed.any():
                start = starts[overflowed.argmax()]
                raise _overflow(array, start, ~np.isfinite(np.cumsum(terms[start:]).astype(dtype)))
    return sums


def _add_exactly(array: Array, counted: Mask, starts: NDArray[np.int64]) -> NDArray[Any]:
    is_decimal = pa.types.is_decimal(array.type)
    dtype = f"{'u' if pa.types.is_unsigned_integer(array.type) else 'i'}{array.type.byte_width}"
    terms = _unscaled(array, counted) if is_decimal else np.where(counted, _words(array, dtype), 0)
    # Sums that could pass 64 bits are made of Python's integers, which cannot wrap.
    most_terms = int(np.diff(starts, append=len(terms)).max())
    narrow = max(int(terms.max()), -int(terms.min())) * most_terms < 1 << 63
    terms = terms.astype(np.int64 if narrow else object, copy=False)
    sums: NDArray[Any] = np.add.reduceat(terms, starts)
    least, greatest = integer_range(array.type)
    if int(sums.min()) < least or int(sums.max()) > greatest:
        start = starts[((sums < least) | (sums > greatest)).argmax()]
        running = np.cumsum(terms[start : start + most_terms])
        raise _overflow(array, start, (running < least) | (running > greatest))
    if not is_decimal:
        return sums.astype(dtype, copy=False)
    if narrow:
        return np.column_stack([sums, sums >> 63])
    return np.column_stack([(sums & _LOW_WORD).astype("u8").view("i8"), (sums >> 64).astype("i8")])


def _unscaled(decimals: Array, counted: Mask) -> NDArray[Any]:
    words = _words(decimals, "i8", 2)
    low, high = np.where(counted, words[::2], 0), np.where(counted, words[1::2], 0)
    if np.array_equal(high, low >> 63):
        return low
    whole: NDArray[Any] = high.astype(object) << 64 | low.view("u8").astype(object)
    return whole


FUNCTIONS: dict[str, Callable[[History], Chunked]] = {
    "sum": _sum,
    "min": _min,
    "max": _max,
    "replace": _replace,
    "replace_if_not_null": _replace_if_not_null,
}
