"""A damaged segment gives the right rows or a CorruptionError that names it."""

import numpy as np
import pyarrow as pa
import pytest

from pystore import native
from pystore.errors import CorruptionError
from tests.native.segments import SHAPES, encode, every_column, exactly, fields_of, make_column


def read(data, table):
    source = native.Source([native.View(native.Segment(data, "part.seg"))], fields_of(table), ())
    return native.Scan(source, every_column(table)).read_all()


@pytest.mark.parametrize("shape", SHAPES)
def test_a_flipped_bit_is_never_read_as_data(shape):
    table = pa.table({"x": make_column(shape, 1100, "some")})
    data = encode(table, indexes={0: "bloom"})
    expected = exactly(table)
    # Every byte of the directory, and a spread of the rest.
    places = {*range(0, len(data), len(data) // 200 + 1), *range(len(data) - 344, len(data))}
    for place in places:
        damaged = bytearray(data)
        damaged[place] ^= 1 << place % 8
        with pytest.raises(CorruptionError, match=r"part\.seg"):
            native.Segment(damaged, "part.seg").verify()
        try:
            rows = read(damaged, table)
        except CorruptionError:
            continue
        assert exactly(rows) == expected


def test_a_segment_cut_short_is_refused():
    data = encode(pa.table({"x": np.arange(300) ** 2}))
    for size in range(len(data)):
        with pytest.raises(CorruptionError, match=r"part\.seg"):
            native.Segment(data[:size], "part.seg")


def test_a_newer_format_is_named():
    data = bytearray(encode(pa.table({"x": [1]})))
    data[8] = data[-8] = native.FORMAT_VERSION + 1
    with pytest.raises(CorruptionError, match=f"format version {native.FORMAT_VERSION + 1}"):
        native.Segment(data, "part.seg")


def test_a_file_that_is_not_ours_is_named():
    with pytest.raises(CorruptionError, match="not a pystore segment"):
        native.Segment(b"PAR1" + bytes(1000), "part.seg")
