"""One view of Arrow's many nested layouts."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pystore.schema.types import Array


def offsets_of(lengths: NDArray[np.integer] | list[int]) -> NDArray[np.int64]:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def element_type(type: pa.DataType) -> pa.DataType:
    """The type of a list's elements, or of a map's entries."""
    element: pa.DataType = type.field(0).type
    return element


def list_parts(array: Array) -> tuple[NDArray[np.int64], Array]:
    """The offsets, from 0, and the elements of any list or map. A null has no elements."""
    if isinstance(array, pa.MapArray):
        plain = pa.list_(array.type.field(0))
        buffers = array.buffers()[:2]
        array = pa.Array.from_buffers(plain, len(array), buffers, -1, array.offset, [array.values])
    return offsets_of(array.value_lengths().fill_null(0).to_numpy()), array.flatten()


def make_list(offsets: NDArray[np.int64], elements: Array, nulls: "Array | None") -> Array:
    starts: Array = pa.array(offsets)
    return pa.LargeListArray.from_arrays(starts, elements, mask=nulls)


def make_struct(children: list[Array], type: pa.DataType, nulls: Array) -> Array:
    """A struct with the field names of `type`, whose children keep their own types."""
    fields = [(type.field(at).name, child.type) for at, child in enumerate(children)]
    validity = pa.array(~nulls.to_numpy(zero_copy_only=False)).buffers()[1]
    return pa.Array.from_buffers(pa.struct(fields), len(nulls), [validity], children=children)


def owner_of(offsets: NDArray[np.int64], element: int) -> int:
    """The row that holds this element."""
    return int(np.searchsorted(offsets, element, side="right")) - 1
