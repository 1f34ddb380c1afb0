"""A column's type comes from all its cells, and holds each of them without loss."""

import math
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pyarrow as pa
import pytest

import pystore as ps

MARCH_1, MARCH_25 = date(2024, 3, 1), date(2024, 3, 25)


@pytest.fixture
def column(read):
    def column(*cells, **options):
        return read("n;x\n" + "".join(f"1;{cell}\n" for cell in cells), **options)["x"]

    return column


@pytest.mark.parametrize(
    ("cells", "type", "values"),
    [
        (["1", "-2", " 3 ", "+4", "\u22125"], "int64", [1, -2, 3, 4, -5]),
        (["1", "NA", "", "null", "-"], "int64", [1, None, None, None, None]),
        (["1", "2", "2.6"], "double", [1, 2, 2.6]),
        (["1.10", ".5", "1e3", "-inf"], "double", [1.1, 0.5, 1000, -math.inf]),
        (["0.30000000000000004", "1.5"], "double", [0.1 + 0.2, 1.5]),
        (["1.000000000000000056e-01"], "double", [0.1]),
        (["1,234", "0,5"], "double", [1.234, 0.5]),
        (["1,234", "1,234,567", "12,34,567"], "int64", [1234, 1234567, 1234567]),
        (["1.234", "1.234,5"], "double", [1234, 1234.5]),
        (["1 234,5", "1\u00a0000"], "double", [1234.5, 1000]),
        (["(1,234.50)", "7.5-", "2"], "double", [-1234.5, -7.5, 2]),
        (["1'234.5"], "double", [1234.5]),
        (["1", "9" * 20], "decimal128(38, 0)", [1, Decimal("9" * 20)]),
        (["9007199254740993", "0.5"], "decimal128(38, 1)", [2**53 + 1, Decimal("0.5")]),
        (["0.12345678901234567891"], "decimal128(38, 20)", [Decimal("0.12345678901234567891")]),
        (["TRUE", "false", ""], "bool", [True, False, None]),
        (["2024-03-01", "2024/3/25"], "date32[day]", [MARCH_1, MARCH_25]),
        (["01/03/2024", "25/03/2024"], "date32[day]", [MARCH_1, MARCH_25]),
        (["3/1/24", "3/25/24"], "date32[day]", [MARCH_1, MARCH_25]),
        (["01.03.2024"], "date32[day]", [MARCH_1]),
        (["01/01/2024"], "date32[day]", [date(2024, 1, 1)]),
        (["1-Mar-24", "Monday, March 25th, 2024"], "date32[day]", [MARCH_1, MARCH_25]),
        (
            ["2024-03-01", "2024-03-01 10:00:00.5"],
            "timestamp[us]",
            [datetime(2024, 3, 1), datetime(2024, 3, 1, 10, 0, 0, 500_000)],
        ),
        (
            ["3/25/2024 12:05 AM", "3/1/2024 1:02:03 PM"],
            "timestamp[us]",
            [datetime(2024, 3, 25, 0, 5), datetime(2024, 3, 1, 13, 2, 3)],
        ),
        (
            ["2024-03-01T10:00:00+02:00", "2024-03-01 08:00:00 UTC"],
            "timestamp[us, tz=UTC]",
            [datetime(2024, 3, 1, 8, tzinfo=UTC)] * 2,
        ),
        (["9:30", "11:15:01 pm"], "time64[us]", [time(9, 30), time(23, 15, 1)]),
    ],
)
def test_values(column, cells, type, values):
    found = column(*cells)
    assert (str(found.type), found.to_pylist()) == (type, values)


@pytest.mark.parametrize(
    "cells",
    [
        ["1", "007"],
        ["1", "1.50", "NA", "x"],
        ["0x10"],
        ["1", "(2)"],
        ["1_000"],
        ["+4712345678"],
        ["1e999"],
        ["1e-999"],
        ["9" * 50],
        ["1.5", "1,5"],
        ["1.2.10", "1.3.11"],
        ["NA", "NA"],
        ["true", "1"],
        ["2024-03-01", "2024-02-30"],
        ["25/03/2024", "03/25/2024"],
        ["2024-03-01T10:00:00Z", "2024-03-01T10:00:00"],
        ["10:00", "25:00"],
        ["1:23.45"],
        ["\u0661\u0662"],
    ],
)
def test_what_no_other_type_holds_stays_as_it_was_written(column, cells):
    assert column(*cells).to_pylist() == cells


def test_nanoseconds_are_kept(column):
    found = column("1970-01-01 00:00:01", "1970-01-01 00:00:00.000000001")
    assert found.cast(pa.int64()).to_pylist() == [10**9, 1]


def test_nan_is_a_number_and_zero_keeps_its_sign(column):
    nan, zero = column("NaN", "-0.0").to_pylist()
    assert math.isnan(nan)
    assert math.copysign(1, zero) == -1


def test_the_cell_that_made_a_column_text_is_reported(column, notes):
    column("1", "", "2", "n.a.")
    assert notes[0].endswith("column 'x' is text because of 'n.a.' on line 5")
    column("kg", "1", "2")
    assert notes[1].endswith("because of 'kg' on line 2")
    column("a", "b", "2")
    assert len(notes) == 2


@pytest.mark.parametrize(
    ("cell", "flag", "choices"),
    [
        ("1,234", "decimal", {".": 1234, ",": 1.234}),
        ("1.234", "decimal", {".": 1.234, ",": 1234}),
        ("01/03/2024", "dates", {"dmy": MARCH_1, "mdy": date(2024, 1, 3)}),
        ("01.03.24", "dates", {"dmy": MARCH_1, "ymd": date(2001, 3, 24), "mdy": date(2024, 1, 3)}),
    ],
)
def test_an_ambiguous_value_names_its_line_and_the_flag(column, cell, flag, choices):
    with pytest.raises(ps.SchemaError, match=f"'x': '{cell}' on line 3 is ambiguous.*--{flag}"):
        column("", cell)
    for choice, value in choices.items():
        assert column(cell, **{flag: choice}).to_pylist() == [value]


def test_another_column_settles_a_spelling(read):
    rows = read("a;b;c;d\n1.234;0,5;01/03/2024;25/03/2024\n")
    assert rows.to_pylist() == [{"a": 1234, "b": 0.5, "c": MARCH_1, "d": MARCH_25}]


def test_between_commas_a_point_is_a_decimal_point(read):
    assert read('a,b\n1.234,"1,5"\n')["a"].to_pylist() == [1.234]


def test_a_declared_type_decides_how_cells_are_read(column):
    assert column("1.50", "NA", declared={"X": pa.string()}).to_pylist() == ["1.50", "NA"]
    assert column("yes", "0", declared={"x": pa.bool_()}).to_pylist() == [True, False]
    assert column("NA", declared={"x": pa.int8()}).to_pylist() == [None]
    assert column("20240301", declared={"x": pa.date32()}, dates="ymd").to_pylist() == [MARCH_1]
    with pytest.raises(ps.SchemaError, match="'x': '007' on line 4 cannot be read as int32"):
        column("1", "2", "007", declared={"x": pa.int32()})


def test_a_chosen_word_is_null_among_text_too(column):
    assert column("a", "?", nulls=["?"]).to_pylist() == ["a", None]
