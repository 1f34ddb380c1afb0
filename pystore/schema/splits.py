"""Partition rules as a table holds them: over a column id and the kernels' values.

A rule gives each row an outcome, and a row's partition is the tuple of its outcomes. Floats take
part by their `float_rank`, as they do in intervals.
"""

import json
import math
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass
from functools import cached_property, lru_cache
from operator import itemgetter
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pystore import native
from pystore.errors import LimitError
from pystore.native.program import Interval, Kind, Scalar, Within
from pystore.schema.limits import MAX_PARTITION_VALUE_BYTES
from pystore.schema.scalars import (
    array_to_scalars,
    scalar_from_json,
    scalar_to_json,
    scalars_to_array,
)
from pystore.schema.types import Chunked, integer_range, kind_of

Point: TypeAlias = int | bytes
Outcome: TypeAlias = Point | None
Routes: TypeAlias = tuple[NDArray[np.int64], list[Outcome]]

CALENDAR_UNITS = {"hour": "h", "day": "D", "month": "M", "year": "Y"}
_TICKS_PER_HOUR = {"s": 3600, "ms": 3600 * 10**3, "us": 3600 * 10**6, "ns": 3600 * 10**9}
_MOST_POINTS = 10_000  # a filter that names more values than this prunes no hash bucket


def point_of(value: Scalar) -> Outcome:
    return native.float_rank(value) if isinstance(value, float) else value


def partition_label(outcomes: Sequence[Outcome]) -> str:
    """The text that identifies a partition. It is empty for a table without rules."""
    if not outcomes:
        return ""
    return json.dumps([scalar_to_json(outcome) for outcome in outcomes], separators=(",", ":"))


@lru_cache(maxsize=1 << 16)
def partition_outcomes(label: str) -> tuple[Outcome, ...]:
    """The inverse of `partition_label`."""
    return tuple(point_of(scalar_from_json(part)) for part in json.loads(label or "[]"))


@dataclass(frozen=True)
class Split(ABC):
    column: int  # its id

    @abstractmethod
    def route(self, values: Chunked) -> Routes:
        """For each stored value, a position in the list of outcomes that comes with it."""

    @abstractmethod
    def admits(self, test: Within, stored: pa.DataType) -> Callable[[Outcome], bool]:
        """A function that is false for an outcome only if none of its rows can pass `test`."""

    def to_json(self) -> list[object]:
        return [_NAMES[type(self)], *map(_to_json, astuple(self))]


@dataclass(frozen=True)
class HashSplit(Split):
    """Bucket i takes the hashes whose upper 32 bits lie below `ends[i]`. Null is in bucket 0."""

    ends: tuple[int, ...]

    @cached_property
    def _ends(self) -> NDArray[np.uint64]:
        return np.array(self.ends, np.uint64)

    def route(self, values: Chunked) -> Routes:
        return self._buckets(values), list(range(len(self.ends)))

    def _buckets(self, values: Chunked) -> NDArray[np.int64]:
        upper = native.stable_hashes(values) >> np.uint64(32)
        buckets = np.searchsorted(self._ends, upper, side="right")
        if values.null_count:
            buckets[values.is_null().to_numpy()] = 0
        return buckets

    def admits(self, test: Within, stored: pa.DataType) -> Callable[[Outcome], bool]:
        values = _few_values(test.intervals, stored)
        if values is None:
            return lambda _: True
        buckets = set(self._buckets(pa.chunked_array([scalars_to_array(values, stored)])).tolist())
        return (buckets | {0} if test.nulls else buckets).__contains__


@dataclass(frozen=True)
class RangeSplit(Split):
    """The outcome is the number of bounds at or below the value, or None for null."""

    bounds: tuple[Point, ...]

    def route(self, values: Chunked) -> Routes:
        if pa.types.is_floating(values.type) or values.type == pa.uint64():
            return _route_distinct(values, self._interval_of)
        if kind_of(values.type) is Kind.TEXT or values.type.bit_width not in (32, 64):
            return _route_distinct(values, self._interval_of)
        codes = np.searchsorted(np.array(self.bounds, np.int64), _integers(values), side="right")
        return _with_nulls(values, codes, list(range(len(self.bounds) + 1)))

    def _interval_of(self, point: Point) -> int:
        return bisect_right(self.bounds, point)

    def admits(self, test: Within, stored: pa.DataType) -> Callable[[Outcome], bool]:
        edges = (None, *self.bounds, None)
        return _admits_spans(test, lambda number: Interval(edges[number], edges[number + 1]))


@dataclass(frozen=True)
class CalendarSplit(Split):
    """The outcome is the number of units since 1970 in UTC, or None for null."""

    every: int  # a position in CALENDAR_UNITS

    @property
    def _unit(self) -> str:
        return f"datetime64[{list(CALENDAR_UNITS.values())[self.every]}]"

    def route(self, values: Chunked) -> Routes:
        ticks, hours = _tick_length(values.type)
        whole_hours = _integers(values) // ticks * hours
        units = whole_hours.view("datetime64[h]").astype(self._unit).view(np.int64)
        distinct, codes = np.unique(units, return_inverse=True)
        return _with_nulls(values, codes, distinct.tolist())

    def admits(self, test: Within, stored: pa.DataType) -> Callable[[Outcome], bool]:
        ticks, hours = _tick_length(stored)

        def first_tick(number: int) -> int:
            hour = np.int64(number).astype(self._unit).astype("datetime64[h]").astype(np.int64)
            return -(-int(hour) * ticks // hours)

        return _admits_spans(test, lambda at: Interval(first_tick(at), first_tick(at + 1)))


@dataclass(frozen=True)
class GroupSplit(Split):
    """The outcome is the position of the value's group, or None for a value in no group."""

    groups: tuple[tuple[Outcome, ...], ...]

    @cached_property
    def _group_of(self) -> dict[Outcome, int]:
        return {point: number for number, group in enumerate(self.groups) for point in group}

    def route(self, values: Chunked) -> Routes:
        return _route_distinct(values, self._group_of.get, self._group_of.get(None))

    def admits(self, test: Within, stored: pa.DataType) -> Callable[[Outcome], bool]:
        reached: set[Outcome] = {
            number for point, number in self._group_of.items() if _passes(test, point)
        }
        values = _few_values(test.intervals, stored)
        if values is None or any(
            point_of(value) not in self._group_of for value in values + [None] * test.nulls
        ):
            reached.add(None)
        return reached.__contains__


@dataclass(frozen=True)
class ValueSplit(Split):
    """The outcome is the value itself."""

    def route(self, values: Chunked) -> Routes:
        return _route_distinct(values, _short)

    def admits(self, test: Within, stored: pa.DataType) -> Callable[[Outcome], bool]:
        return lambda outcome: _passes(test, outcome)


_NAMES: dict[type[Split], str] = {
    HashSplit: "hash",
    RangeSplit: "range",
    CalendarSplit: "calendar",
    GroupSplit: "groups",
    ValueSplit: "values",
}


def _to_json(part: Any) -> object:
    return list(map(_to_json, part)) if isinstance(part, tuple) else scalar_to_json(part)


def _from_json(part: Any) -> Any:
    return tuple(map(_from_json, part)) if isinstance(part, list) else scalar_from_json(part)


def split_from_json(record: list[Any]) -> Split:
    kind = next(kind for kind, name in _NAMES.items() if name == record[0])
    return kind(*map(_from_json, record[1:]))


def _short(point: Point) -> Point:
    if isinstance(point, bytes) and len(point) > MAX_PARTITION_VALUE_BYTES:
        raise LimitError(
            f"the partition value {point[:40]!r}... has {len(point):,} bytes, and the limit is "
            f"{MAX_PARTITION_VALUE_BYTES:,}; partition this column with Hash instead"
        )
    return point


def _integers(values: Chunked) -> NDArray[np.int64]:
    """Integers, dates or times as numbers, with 0 for null."""
    array = values.combine_chunks()
    if not pa.types.is_integer(array.type):
        array = array.view(pa.int32() if array.type.bit_width == 32 else pa.int64())
    filled = array.fill_null(0) if array.null_count else array
    return np.asarray(filled.to_numpy(), np.int64)


def _tick_length(stored: pa.DataType) -> tuple[int, int]:
    """A number of ticks of a date or timestamp, and the number of hours that they make."""
    if pa.types.is_timestamp(stored):
        return _TICKS_PER_HOUR[stored.unit], 1
    return (1, 24) if pa.types.is_date32(stored) else (_TICKS_PER_HOUR["ms"], 1)


def _with_nulls(values: Chunked, codes: NDArray[np.int64], outcomes: list[Outcome]) -> Routes:
    if values.null_count:
        codes[values.is_null().to_numpy()] = len(outcomes)
    return codes, [*outcomes, None]


def _route_distinct(
    values: Chunked, outcome_of: Callable[[Point], Outcome], null_outcome: Outcome = None
) -> Routes:
    """Routes by asking once for each distinct value."""
    if pa.types.is_string(values.type) or pa.types.is_binary(values.type):
        values = values.cast(pa.large_binary())
    encoded = values.combine_chunks().dictionary_encode(null_encoding="encode")
    points = map(point_of, array_to_scalars(encoded.dictionary))
    numbers: dict[Outcome, int] = {}
    merged = [
        numbers.setdefault(null_outcome if point is None else outcome_of(point), len(numbers))
        for point in points
    ]
    return np.array(merged, np.int64)[encoded.indices.to_numpy()], list(numbers)


def _overlaps(intervals: Sequence[Any], start: Outcome, stop: Outcome) -> bool:
    """Whether sorted, disjoint intervals share a value with the one from `start` to `stop`."""
    first = 0
    if start is not None:
        closed = len(intervals) - (bool(intervals) and intervals[-1].stop is None)
        first = bisect_right(intervals, start, hi=closed, key=itemgetter(1))
    if first == len(intervals):
        return False
    return stop is None or intervals[first].start is None or intervals[first].start < stop


def _passes(test: Within, point: Outcome) -> bool:
    if point is None:
        return test.nulls
    return _overlaps(test.intervals, point, point + 1 if isinstance(point, int) else point + b"\0")


def _admits_spans(test: Within, span_of: Callable[[Any], Interval]) -> Callable[[Outcome], bool]:
    return lambda at: test.nulls if at is None else _overlaps(test.intervals, *span_of(at))


def _few_values(intervals: Sequence[Interval], stored: pa.DataType) -> list[Scalar] | None:
    """Every value of the type that lies in the intervals, or None if they cannot be listed."""
    values: list[Scalar] = []
    for start, stop in intervals:
        if isinstance(start, bytes) and stop == start + b"\0":
            values.append(start)
        elif not (isinstance(start, int) and isinstance(stop, int)):
            return None
        elif kind_of(stored) is Kind.INTEGER:
            least, greatest = integer_range(stored)
            start, stop = max(start, least), min(stop, greatest + 1)
            if len(values) + stop - start > _MOST_POINTS:
                return None
            values.extend(range(start, stop))
        elif stop == start + 1 and abs(start) <= native.float_rank(math.inf):
            values.append(math.copysign(np.int64(abs(start)).view(np.float64), start))
        else:
            return None
    return values
