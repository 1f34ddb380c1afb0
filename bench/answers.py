"""Checks that two contenders gave the same answer. Each raises AssertionError if not."""

from typing import Any

import numpy as np
import pyarrow as pa


def same_value(got: object, expected: object) -> None:
    if got != expected:
        raise AssertionError(f"got {got!r:.200}, expected {expected!r:.200}")


def same_rows(got: pa.Table, expected: pa.Table) -> None:
    """The same rows in any order."""
    got, expected = _comparable(got, expected)
    if not got.equals(expected):
        # Floats go last, since rounding may order them differently on the two sides.
        fields = sorted(expected.schema, key=lambda field: pa.types.is_floating(field.type))
        order: Any = [(field.name, "ascending") for field in fields]
        same_rows_in_order(got.sort_by(order), expected.sort_by(order))


def same_rows_in_order(got: pa.Table, expected: pa.Table) -> None:
    """Floats may differ by the rounding of a sum, and peers may name and type columns their way."""
    got, expected = _comparable(got, expected)
    for name, ours, theirs in zip(got.column_names, got.columns, expected.columns, strict=True):
        if pa.types.is_floating(theirs.type):
            same = np.allclose(ours.to_numpy(), theirs.to_numpy(), 1e-9, 0, equal_nan=True)
        else:
            same = ours.equals(theirs)
        if not same:
            raise AssertionError(f"column {name} differs")


def _comparable(got: pa.Table, expected: pa.Table) -> tuple[pa.Table, pa.Table]:
    same_value(got.shape, expected.shape)
    names = [f"{number}:{name}" for number, name in enumerate(expected.column_names, 1)]
    types = [pa.string() if kind == pa.string_view() else kind for kind in expected.schema.types]
    got, expected = (
        pa.table([_cast(*pair) for pair in zip(rows.columns, types, strict=True)], names=names)
        for rows in (got, expected)
    )
    return got, expected


def _cast(column: "pa.ChunkedArray[Any]", kind: Any) -> "pa.ChunkedArray[Any]":
    if isinstance(column.type, pa.DictionaryType):
        # Arrow cannot decode a dictionary of string views in one step.
        column = column.cast(pa.dictionary(column.type.index_type, kind))
    return column.cast(kind)
