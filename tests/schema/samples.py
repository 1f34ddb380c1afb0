"""An array of every Arrow type, each with nulls and the values at its edges."""

import datetime as dt
import uuid
from decimal import Decimal

import numpy as np
import pyarrow as pa


def _integers(type):
    limits = np.iinfo(str(type))
    return pa.array([limits.max, None, limits.min, 0, 1], type)


def _ticks(type):
    return pa.array([86_399, None, 0, 1, 7], type)


TEXT = ["b", None, "", "naïve \0 ☃", "a much longer value than a view holds inline"]
BYTES = [b"\xff\xff", None, b"", b"\0", b"a much longer value than a view holds inline"]
FLOATS = [1.5, None, -0.0, float("inf"), -2.0]
LISTS = [[1, None, 3], None, [], [None], [4]]
POINT = pa.struct([("x", pa.float64()), ("tags", pa.list_(pa.string()))])
POINTS = [{"x": 1.5, "tags": ["a", None]}, None, {"x": None, "tags": None}, {"x": 0.0, "tags": []}]


def _decimals(type):
    top = Decimal(f"{'9' * type.precision}e-{type.scale}")
    return pa.array([top, None, top.copy_negate(), Decimal(0), Decimal("1.5")], type)


PLAIN = [
    pa.array([True, None, False, True, True]),
    *(_integers(pa.type_for_alias(f"{u}int{bits}")) for u in ("", "u") for bits in (8, 16, 32, 64)),
    pa.array(FLOATS, pa.float32()),
    pa.array(FLOATS, pa.float64()),
    _decimals(pa.decimal128(9, 2)),
    _decimals(pa.decimal128(38, 10)),
    pa.array([dt.date(9999, 12, 31), None, dt.date(1, 1, 1), dt.date(1970, 1, 1), None]),
    pa.array([86_400_000, None, 0, -86_400_000, 0], pa.date64()),
    *map(_ticks, [pa.time32("s"), pa.time32("ms"), pa.time64("us")]),
    pa.array([1000, None, 0, 86_399_999_999_000, 5000], pa.time64("ns")),
    *(_ticks(pa.timestamp(unit)) for unit in ("s", "ms", "us", "ns")),
    *(_ticks(pa.timestamp("us", zone)) for zone in ("UTC", "Asia/Kolkata", "-03:30")),
    *(_ticks(pa.duration(unit)) for unit in ("s", "ns")),
    *(pa.array(TEXT, type) for type in (pa.string(), pa.large_string())),
    *(pa.array(BYTES, type) for type in (pa.binary(), pa.large_binary())),
]

CONVERTED = [
    pa.array(TEXT, pa.string_view()),
    pa.array(BYTES, pa.binary_view()),
    pa.array([b"abc", None, b"\0\0\0", b"\xff\xff\xff", b"abc"], pa.binary(3)),
    pa.array(TEXT).dictionary_encode(),
    pa.array([7, None, 7, -1, 0]).dictionary_encode().cast(pa.dictionary(pa.int8(), pa.int64())),
    pa.array(FLOATS, pa.float32()).cast(pa.float16()),
    _decimals(pa.decimal32(9, 2)),
    _decimals(pa.decimal64(18, 2)),
    _decimals(pa.decimal256(30, 2)),
    pa.array([uuid.UUID(int=n).bytes if n else None for n in (5, 0, 2**127, 1, 5)], pa.uuid()),
    pa.array(['{"a": 1}', None, "[]", "1", "null"], pa.json_()),
    pa.RunEndEncodedArray.from_arrays(pa.array([2, 3, 5], pa.int16()), ["a", None, "b"]),
]

OPAQUE = [
    pa.nulls(5),
    _decimals(pa.decimal256(76, 5)),
    pa.array([(1, 2, 3), None, (0, 0, 0), (-1, 5, 2**62), None], pa.month_day_nano_interval()),
    *(
        pa.array(LISTS, layout(pa.int32()))
        for layout in (pa.list_, pa.large_list, pa.list_view, pa.large_list_view)
    ),
    pa.array([[1, 2], None, [None, 4], [5, 6], None], pa.list_(pa.float32(), 2)),
    pa.array([TEXT, None, [], TEXT[:1], [None]], pa.list_(pa.string_view())),
    pa.array([[True, None], None, [], [False], [True]]),
    pa.array([[None], None, [], [None, None], []]),
    pa.array([[LISTS, None], None, [[]], [], [[[9]]]]),
    pa.array([*POINTS, None], POINT),
    pa.array([POINTS, None, [], [None], POINTS[:1]], pa.list_(POINT)),
    pa.array([{}, None, {}, {}, None], pa.struct([])),
    pa.array(
        [[("a", 1), ("b", None)], None, [], [("", 2)], None], pa.map_(pa.string(), pa.int64())
    ),
    pa.array([["x", "y", None], None, ["x"], [], []], pa.list_(pa.dictionary(pa.int8(), "string"))),
    pa.ExtensionArray.from_storage(
        pa.fixed_shape_tensor(pa.int8(), [2, 2]),
        pa.array([[1, 2, 3, 4], None, [0] * 4, [5] * 4, None], pa.list_(pa.int8(), 4)),
    ),
    pa.UnionArray.from_sparse(pa.array([0, 1, 1, 0, 1], pa.int8()), [PLAIN[3], pa.array(TEXT)]),
    pa.UnionArray.from_dense(
        pa.array([0, 1, 1, 0, 1], pa.int8()),
        pa.array([0, 0, 1, 1, 2], pa.int32()),
        [pa.array([1, None]), pa.array(LISTS[:3])],
    ),
]

EVERY = PLAIN + CONVERTED + OPAQUE


def type_name(array):
    return str(array.type)
