"""Partition rules as users declare them."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import accumulate, pairwise
from numbers import Integral, Real
from typing import Any, Literal, TypeAlias

import pyarrow as pa

from pystore.errors import LimitError, SchemaError
from pystore.schema import splits
from pystore.schema.column import Column
from pystore.schema.limits import MAX_RULE_VALUES
from pystore.schema.misfit import shown
from pystore.schema.values import to_scalars


@dataclass(frozen=True)
class Hash:
    """Splits by a hash that is the same on every machine and release.

    `buckets` is a count, or a list of weights that gives each bucket its share of the values.
    """

    column: str
    buckets: int | Sequence[float]

    def bind(self, column: Column) -> splits.Split:
        weights: list[Any]
        if isinstance(self.buckets, Integral) and not isinstance(self.buckets, bool):
            _check_count(int(self.buckets), self, "buckets")
            weights = [1] * int(self.buckets)
        else:
            weights = _listed(self.buckets, self, "buckets")
        if not weights or not all(isinstance(w, Real) and 0 < float(w) < math.inf for w in weights):
            raise SchemaError(
                f"{_named(self)}: buckets must be a positive count or a list of positive weights, "
                f"not {shown(self.buckets)}"
            )
        sums = list(accumulate(Fraction(float(weight)) for weight in weights))
        return splits.HashSplit(column.id, tuple(part * 2**32 // sums[-1] for part in sums))


@dataclass(frozen=True)
class Range:
    """Splits into intervals closed on the left: at `bounds`, or `every` calendar unit in UTC."""

    column: str
    bounds: Sequence[Any] | None = None
    every: Literal["hour", "day", "month", "year"] | None = None

    def bind(self, column: Column) -> splits.Split:
        if (self.bounds is None) == (self.every is None):
            raise SchemaError(f"{_named(self)} needs either bounds or every, and not both")
        if self.every is not None:
            return self._bind_calendar(column)
        outcomes = _points(_listed(self.bounds, self, "bounds"), column, "a bound")
        bounds: list[Any] = [point for point in outcomes if point is not None]
        if not bounds or bounds != outcomes or any(a >= b for a, b in pairwise(bounds)):
            raise SchemaError(
                f"{_named(self)}: bounds must be one or more rising values, none of them null, "
                f"not {shown(self.bounds)}"
            )
        return splits.RangeSplit(column.id, tuple(bounds))

    def _bind_calendar(self, column: Column) -> splits.Split:
        units = list(splits.CALENDAR_UNITS)
        if self.every not in units:
            raise SchemaError(f"{_named(self)}: every must be one of {units}, not {self.every!r}")
        if not (pa.types.is_timestamp(column.stored_type) or pa.types.is_date(column.stored_type)):
            raise SchemaError(
                f"{_named(self)}: every needs a date or timestamp, and the column is {column.type}"
            )
        return splits.CalendarSplit(column.id, units.index(self.every))


@dataclass(frozen=True)
class List:
    """Splits into named groups of values and one for the rest; without `groups`, by each value."""

    column: str
    groups: Mapping[str, Sequence[Any]] | None = None

    def bind(self, column: Column) -> splits.Split:
        if self.groups is None:
            return splits.ValueSplit(column.id)
        if not isinstance(self.groups, Mapping) or not self.groups:
            raise SchemaError(f"{_named(self)}: groups must map names to lists of values")
        listed = [
            (name, value)
            for name in sorted(self.groups, key=str)
            for value in _listed(self.groups[name], self, f"group {name!r}")
        ]
        _check_count(len(listed), self, "values")
        points = _points([value for _, value in listed], column, "a listed value")
        owners: dict[splits.Outcome, str] = {}
        groups: dict[str, set[splits.Outcome]] = {}
        for (name, value), point in zip(listed, points, strict=True):
            if owners.setdefault(point, name) != name:
                raise SchemaError(
                    f"{_named(self)}: {shown(value)} is in both {owners[point]!r} and {name!r}"
                )
            groups.setdefault(name, set()).add(point)
        return splits.GroupSplit(
            column.id, tuple(tuple(sorted(group, key=repr)) for group in groups.values())
        )


Rule: TypeAlias = Hash | Range | List


def _named(rule: Rule) -> str:
    return f"the {type(rule).__name__} rule on {rule.column!r}"


def _listed(values: object, rule: Rule, what: str) -> list[Any]:
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise SchemaError(f"{_named(rule)}: {what} must be a list, not {shown(values)}")
    listed = [value for value, _ in zip(values, range(MAX_RULE_VALUES + 1), strict=False)]
    _check_count(len(listed), rule, what)
    return listed


def _check_count(count: int, rule: Rule, what: str) -> None:
    if count > MAX_RULE_VALUES:
        raise LimitError(f"{_named(rule)} has more than {MAX_RULE_VALUES:,} {what}")


def _points(values: list[Any], column: Column, what: str) -> list[splits.Outcome]:
    return [splits.point_of(value) for value in to_scalars(values, column, what)]
