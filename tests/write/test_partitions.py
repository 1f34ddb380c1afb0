"""Routing rows to partitions, and ruling partitions out."""

import datetime as dt
import resource
import time

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pystore as ps
from pystore.native.program import Interval, Within
from pystore.schema import array_to_scalars, define_table, partition_outcomes
from pystore.schema.splits import point_of
from pystore.write.arrange import by_partition, spelled_out


def partitions(values, *rules):
    """Each partition's outcomes, with the numbers of its rows."""
    rows = pa.table({"x": values})
    table = define_table("t", rows.schema, partition_by=rules)
    parts = by_partition(table, rows, None)
    return {
        partition_outcomes(label): spelled_out(order, len(rows)).tolist() for label, order in parts
    }


def groups(values, *rules):
    return sorted(partitions(values, *rules).values())


def test_odd_values_are_kept_apart(db, tmp_path):
    values = ["a/b", "$", "", None, "null", "..", "a", "A", '"a"', "a\0"]
    table = db.create_table("t", {"x": "string"}, partition_by=[ps.List("x")])
    table.write({"x": values * 2})
    table.compact()
    assert table.info().partitions == len(values)
    for value in filter(None, values):
        found = table.scan(where="x = ?", params=[value])
        assert (found.to_pylist(), found.stats.partitions_read) == ([{"x": value}] * 2, 1)


def test_ranges_are_closed_on_the_left_and_open_at_the_ends():
    for type in (pa.int8(), pa.int64(), pa.uint64(), pa.float32(), pa.decimal128(9, 2)):
        values = pa.array([0, 9, 10, 19, 20, 127, None], type)
        assert groups(values, ps.Range("x", bounds=[10, 20])) == [[0, 1], [2, 3], [4, 5], [6]]
    assert groups(["a", "b", "", "ba"], ps.Range("x", bounds=["b"])) == [[0, 2], [1, 3]]


@pytest.mark.parametrize(
    ("every", "expected"),
    [
        ("hour", [[0], [1, 2], [3], [4], [5], [6]]),
        ("day", [[0], [1, 2, 3], [4], [5], [6]]),
        ("month", [[0], [1, 2, 3, 4], [5], [6]]),
        ("year", [[0], [1, 2, 3, 4, 5], [6]]),
    ],
)
def test_calendar_units_are_in_utc(every, expected, monkeypatch):
    seconds = [-1, 0, 3599, 3600, 86_400, 31 * 86_400, None]
    values = pa.array(seconds, pa.timestamp("s", "Asia/Kolkata")).cast(pa.timestamp("ns", "Japan"))
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "America/Lima")
        time.tzset()
        found = groups(values, ps.Range("x", every=every))
    time.tzset()
    assert found == expected


def test_listed_groups_and_the_rest():
    rule = ps.List("x", {"eu": ["FR", "DE"], "unknown": [None]})
    assert groups(["FR", "US", None, "DE", ""], rule) == [[0, 3], [1, 4], [2]]


@pytest.mark.parametrize(
    "rule",
    [ps.List("x"), ps.Hash("x", 1000), ps.Range("x", [0, 1]), ps.List("x", {"zero": [-0.0]})],
)
def test_equal_floats_share_a_partition(rule):
    assert groups([0.0, -0.0, float("nan"), -float("nan")], rule) == [[0, 1], [2, 3]]


def test_weights_share_out_the_values_whatever_the_integer_type():
    values = np.arange(20_000)
    found = partitions(values, ps.Hash("x", [1, 3]))
    assert len(found[(1,)]) / len(values) == pytest.approx(0.75, abs=0.02)
    assert partitions(values.astype(np.uint16), ps.Hash("x", [1, 3])) == found


def test_rules_combine():
    rules = [ps.Range("x", bounds=[2]), ps.List("x", {"odd": [1, 3]})]
    assert groups([0, 1, 2, 3, 4, 1], *rules) == [[0], [1, 5], [2, 4], [3]]


DAYS = [dt.date(1969, 12, 1) + dt.timedelta(days) for days in (0, 30, 31, 32, 61, 62, 400)]
PRUNED = [
    (pa.array([None, *range(-3, 6)], pa.int8()), rule)
    for rule in (ps.Hash("x", 5), ps.Range("x", [0, 3]), ps.List("x"), ps.List("x", {"a": [1, 2]}))
]
PRUNED += [
    (pa.array([None, "", "a", "a\0", "ab", "b"]), rule)
    for rule in (ps.Hash("x", 5), ps.Range("x", ["a"]), ps.List("x"), ps.List("x", {"a": [None]}))
]
PRUNED += [
    (pa.array([None, -1.5, 0.0, 2.0, float("nan")]), rule)
    for rule in (ps.Hash("x", 5), ps.Range("x", [0]), ps.List("x"), ps.List("x", {"a": [2]}))
]
PRUNED += [
    (pa.array([None, *DAYS]).cast(type), ps.Range("x", every=every))
    for type in (pa.date32(), pa.timestamp("ms"))
    for every in ("hour", "day", "month", "year")
]


def just_after(point):
    return point + 1 if isinstance(point, int) else point + b"\0"


@pytest.mark.parametrize(("values", "rule"), PRUNED)
@given(data=st.data())
def test_pruning_never_rules_out_a_matching_row(values, rule, data):
    points = [point_of(value) for value in array_to_scalars(values)]
    edges = sorted({edge for point in points[1:] for edge in (point, just_after(point))})
    ends = [None, *edges, None]
    cuts = sorted(data.draw(st.sets(st.integers(0, len(ends) - 1), max_size=4)))
    intervals = tuple(
        Interval(ends[a], ends[b]) for a, b in zip(cuts[::2], cuts[1::2], strict=False)
    )
    test = Within(0, intervals, nulls=data.draw(st.booleans()))

    def passes(point):
        if point is None:
            return test.nulls
        return any((a is None or a <= point) and (b is None or point < b) for a, b in intervals)

    (split,) = define_table("t", {"x": values.type}, partition_by=[rule]).partition_by
    admits = split.admits(test, values.type)
    for (outcome,), rows in partitions(values, rule).items():
        assert admits(outcome) or not any(passes(points[row]) for row in rows)


@pytest.mark.parametrize(("values", "rule"), PRUNED)
def test_one_value_admits_one_partition(values, rule):
    (split,) = define_table("t", {"x": values.type}, partition_by=[rule]).partition_by
    point = point_of(array_to_scalars(values)[3])
    admits = split.admits(Within(0, (Interval(point, just_after(point)),)), values.type)
    found = [rows for (outcome,), rows in partitions(values, rule).items() if admits(outcome)]
    assert len(found) == 1
    assert 3 in found[0]


def test_thousands_of_partitions_need_few_open_files(db):
    table = db.create_table("t", {"x": "int64"}, key="x", model="unique", partition_by=ps.List("x"))
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))
    try:
        table.write({"x": np.arange(2000)})
        table.write({"x": np.arange(1000, 3000)})
        assert table.scan(order_by="x").to_numpy()["x"].tolist() == list(range(3000))
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


@pytest.mark.parametrize("values", [np.arange(100_001).astype(str), ["x" * 2000]])
def test_limits(db, values):
    table = db.create_table("t", {"x": "string"}, partition_by=[ps.List("x")])
    with pytest.raises(ps.LimitError, match="Hash"):
        table.write({"x": values})
