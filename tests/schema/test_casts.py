"""A value is cast only if it survives casting back."""

import datetime as dt
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pystore.schema import Column, from_stored
from pystore.schema.convert import to_column
from pystore.schema.misfit import MisfitError

MONEY = pa.decimal128(9, 2)
NAIVE, ZONED = pa.timestamp("us"), pa.timestamp("us", "UTC")
NOON = dt.datetime(2024, 3, 1, 12)
NOON_UTC = NOON.replace(tzinfo=dt.UTC)
ID = uuid.UUID("00112233-4455-6677-8899-aabbccddeeff")
PAIR = pa.struct([("a", pa.int8()), ("b", pa.string())])


def cast(values, type):
    column = Column(2, pa.field("x", type))
    if isinstance(values, pa.Array):
        values = pa.chunked_array([values[:1], values[1:]])
    return from_stored(to_column(values, column), column).to_pylist()


FITS = [
    (19.99, MONEY, Decimal("19.99")),
    (-0.07, MONEY, Decimal("-0.07")),
    (1e22, pa.decimal128(38, 2), Decimal(10) ** 22),
    (0.1 + 0.2, pa.decimal128(38, 20), Decimal("0.30000000000000004")),
    (7, MONEY, Decimal(7)),
    ("19.9", MONEY, Decimal("19.9")),
    ("0.0000001", pa.decimal128(12, 8), Decimal("1e-7")),
    (Decimal("1.500"), MONEY, Decimal("1.5")),
    (Decimal("19.99"), pa.float64(), 19.99),
    (Decimal("3.00"), pa.int8(), 3),
    (3.0, pa.int8(), 3),
    (2**60, pa.float64(), 2.0**60),
    (0.1, pa.float32(), float(np.float32(0.1))),
    (float(np.float32(0.1)), pa.float32(), float(np.float32(0.1))),
    (0.1, pa.float16(), float(np.float16(0.1))),
    (float("inf"), pa.float32(), float("inf")),
    ("7", pa.int64(), 7),
    ("1.50", pa.float64(), 1.5),
    ("0.0000001", pa.float64(), 1e-7),
    ("1e300", pa.float64(), 1e300),
    (7, pa.string(), "7"),
    (1, pa.bool_(), True),
    (True, pa.int32(), 1),
    ("true", pa.bool_(), True),
    (b"ok", pa.string(), "ok"),
    ("ok", pa.binary(), b"ok"),
    ("2024-03-01T12:00:00", NAIVE, NOON),
    ("2024-03-01 13:00:00+01:00", ZONED, NOON_UTC),
    ("2024-03-01", pa.date32(), NOON.date()),
    ("12:00:01", pa.time32("s"), dt.time(12, 0, 1)),
    (NOON, pa.timestamp("s"), NOON),
    (NOON.date(), NAIVE, NOON.replace(hour=0)),
    (NOON.replace(hour=0), pa.date32(), NOON.date()),
    (NOON_UTC.astimezone(dt.timezone(dt.timedelta(hours=5))), ZONED, NOON_UTC),
    (dt.timedelta(seconds=3), pa.duration("s"), dt.timedelta(seconds=3)),
    (pa.MonthDayNano([0, 2, 1000]), pa.duration("us"), dt.timedelta(2, microseconds=1)),
    (ID, pa.string(), str(ID)),
    (str(ID), pa.uuid(), ID),
    ([1.0, None], pa.list_(pa.int8()), [1, None]),
    ({"b": "x"}, PAIR, {"a": None, "b": "x"}),
]

MISFITS = [
    (19.999, MONEY),
    (1e7, MONEY),
    (10**7, MONEY),
    (float("nan"), MONEY),
    (1e-30, MONEY),
    (1e300, MONEY),
    (Decimal("19.999"), MONEY),
    ("007", MONEY),
    ("1" + "0" * 100, MONEY),
    ("007", pa.int64()),
    ("0x10", pa.int64()),
    ("007", pa.float64()),
    ("0.12345678901234567890", pa.float64()),
    ("1e999", pa.float64()),
    ("", pa.int64()),
    (1.5, pa.int64()),
    (2.0**63, pa.int64()),
    (float("nan"), pa.int64()),
    (Decimal("1.5"), pa.int64()),
    (128, pa.int8()),
    (-1, pa.uint8()),
    (-1, pa.uint64()),
    (2**53 + 1, pa.float64()),
    (2**63 - 1, pa.float64()),
    (2**24 + 1, pa.float32()),
    (1 / 3, pa.float32()),
    (1e300, pa.float32()),
    (Decimal("0.12345678901234567890"), pa.float64()),
    (2, pa.bool_()),
    (b"\xff", pa.string()),
    (b"four", pa.binary(3)),
    (NOON, ZONED),
    (NOON_UTC, NAIVE),
    (NOON.date(), ZONED),
    (NOON, pa.date32()),
    (NOON.replace(microsecond=1), pa.timestamp("ms")),
    (NOON.replace(year=9999), pa.timestamp("ns")),
    ("2024-03-01T12:00:00", ZONED),
    ("2024-03-01T12:00:00Z", NAIVE),
    ("2024-03-01T12:00:00.5", pa.timestamp("s")),
    ("01.03.24", pa.date32()),
    (1_700_000_000, NAIVE),
    (dt.timedelta(milliseconds=1), pa.duration("s")),
    (pa.MonthDayNano([1, 0, 0]), pa.duration("s")),
    ("sixteen letters!", pa.uuid()),
    ([1.5], pa.list_(pa.int8())),
    ([1, 2, 3], pa.list_(pa.int8(), 2)),
    ([None], pa.list_(pa.field("item", pa.int8(), nullable=False))),
    ("ab", pa.list_(pa.string())),
    ([1], pa.int64()),
    ({"a": 300}, PAIR),
    ({"c": 1}, PAIR),
    (1, pa.null()),
]


@pytest.mark.parametrize("form", [list, pa.array])
@pytest.mark.parametrize(("value", "type", "stored"), FITS, ids=repr)
def test_fits(form, value, type, stored):
    assert cast(form([None, value, value]), type) == [None, stored, stored]


@pytest.mark.parametrize("form", [list, pa.array])
@pytest.mark.parametrize(("value", "type"), MISFITS, ids=repr)
def test_misfits_name_their_row(form, value, type):
    with pytest.raises(MisfitError) as caught:
        cast(form([None, None, None, value, None]), type)
    assert caught.value.row == 3


@pytest.mark.parametrize(
    ("values", "type", "stored"),
    [
        ([1, 2.5, Decimal("3.25"), "4", np.int8(5), None], MONEY, [1, 2.5, 3.25, 4, 5, None]),
        ([2**64 - 1, 1.0], pa.uint64(), [2**64 - 1, 1]),
        ([10**30], pa.decimal128(38, 0), [10**30]),
        ([pd.NA, 1, pd.NaT], pa.int64(), [None, 1, None]),
        ([pd.Timestamp(1, tz="UTC")], pa.timestamp("ns", "UTC"), [pd.Timestamp(1, tz="UTC")]),
        ([np.datetime64("2024-03-01T12", "h")], NAIVE, [NOON]),
        ([uuid.UUID(int=0), None], pa.uuid(), [uuid.UUID(int=0), None]),
        ([{"a": 1}, [("b", 2)]], pa.map_(pa.string(), pa.int8()), [[("a", 1)], [("b", 2)]]),
        ([np.array([1.0, 2.0]), None], pa.list_(pa.float32(), 2), [[1, 2], None]),
        (np.arange(4).reshape(2, 2), pa.list_(pa.int8(), 2), [[0, 1], [2, 3]]),
        (np.array([1, 2], ">i4"), pa.int32(), [1, 2]),
        (np.ma.array([1, 2], mask=[True, False]), pa.int64(), [None, 2]),
        (np.array(["a\0b", "c"]), pa.string(), ["a\0b", "c"]),
        (np.array(["2024-03-01", "NaT"], "M8[D]"), pa.date32(), [NOON.date(), None]),
    ],
)
def test_python_and_numpy_values(values, type, stored):
    assert cast(values, type) == stored


@pytest.mark.parametrize(
    ("values", "type"),
    [
        ([NOON_UTC, NOON], ZONED),
        ([NOON, NOON_UTC], NAIVE),
        ([NOON.date(), NOON], pa.date32()),
        ([NOON, pd.Timestamp(1)], NAIVE),
        ([dt.time(1), dt.time(1, tzinfo=dt.UTC)], pa.time64("us")),
        ([0.5, 2**53 + 1], pa.float64()),
        ([1, 2**64], pa.uint64()),
        ([1, object()], pa.int64()),
        (["a", "\ud800"], pa.string()),
        ([Decimal(1), Decimal("NaN")], MONEY),
        ([[NOON_UTC], [NOON_UTC, NOON]], pa.list_(ZONED)),
        ([{"a": 1}, {None: 1}], pa.map_(pa.string(), pa.int8())),
    ],
)
def test_an_earlier_value_does_not_excuse_a_later_one(values, type):
    with pytest.raises(MisfitError) as caught:
        cast(values, type)
    assert caught.value.row == 1


@given(
    st.floats(allow_nan=False, allow_infinity=False)
    | st.decimals(-(10**9), 10**9, places=3).map(float),
    st.sampled_from([(9, 2), (18, 3), (38, 20)]),
)
def test_a_float_fits_a_decimal_exactly_when_its_shortest_text_does(value, shape):
    type, exact = pa.decimal128(*shape), Decimal(repr(value))
    numerator, denominator = exact.as_integer_ratio()
    units, rest = divmod(numerator * 10**type.scale, denominator)
    if rest == 0 and abs(units) < 10**type.precision:
        assert cast([value], type) == [exact]
    else:
        with pytest.raises(MisfitError):
            cast([value], type)
