"""The cost model's choices, and how `explain` shows them."""

import re

import numpy as np
import pyarrow as pa
import pytest

import pystore as ps
from pystore.query import statistics

COUNT = 400_000


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    random = np.random.default_rng(0)
    rows = pa.table(
        {
            "id": np.arange(COUNT),
            "percent": random.integers(0, 100, COUNT),
            "amount": random.integers(0, 100_000, COUNT) / 100,
            "city": pa.array([f"city {number}" for number in range(300)]).take(
                random.integers(0, 300, COUNT)
            ),
            "email": [f"user{number}@example.com" for number in random.permutation(COUNT)],
            "day": pa.array(np.arange(COUNT, dtype=np.int32) // 100).view(pa.date32()),
        }
    )
    with ps.open(tmp_path_factory.mktemp("cost")) as db:
        indexes = {"city": "bitmap", "email": "bloom"}
        table = db.create_table("t", rows.schema, key=["id"], model="unique", indexes=indexes)
        table.write(rows)
        yield table


def run(table, where, columns=("amount",), **options):
    result = table.scan(columns, where=where, **options)
    result.to_arrow()
    return result


def line_with(result, start):
    return next(line for line in result.explain().splitlines() if line.strip().startswith(start))


def test_cheap_and_selective_tests_run_first(table):
    where = "email LIKE '%7%' AND percent < 90 AND amount < 10 AND id < 200000"
    text = table.scan(where=where).explain()
    places = [text.index(each) for each in ("id <", "amount <", "percent <", "expression of email")]
    assert places == sorted(places)


@pytest.mark.parametrize(
    "where",
    [
        "percent < 30",
        "amount BETWEEN 100 AND 350",
        "city IN ('city 1', 'city 2', 'city 3')",
        "city <> 'city 1'",
        "percent < 50 AND amount >= 500",
        "percent = 1 OR amount < 100",
        "year(day) = 1975",
    ],
)
def test_estimates_are_close_on_even_data(table, where):
    line = line_with(run(table, where), "Rows that pass")
    estimated, actual = (int(each.replace(",", "")) for each in re.findall(r"\d[\d,]*", line))
    assert estimated == pytest.approx(actual, rel=0.1)


@pytest.mark.parametrize(
    ("where", "way"),
    [
        ("city = 'city 7'", "bitmap index"),
        ("city <> 'city 7'", "cheaper than its bitmap index"),
        ("city = 'city 7' AND id < 100", "cheaper than its bitmap index"),
        ("email = 'user7@example.com'", "bloom index"),
        ("email > 'user7'", "cheaper than its bloom index"),
    ],
)
def test_an_index_is_opened_only_where_it_pays(table, where, way):
    result = run(table, where)
    assert f"  {way}" in result.explain() or f"({way})" in result.explain()
    assert ("the index skipped" in result.explain()) == ("cheaper" not in way)


@pytest.mark.parametrize(
    ("where", "share"),
    [
        ("id = 123456", 0.001),
        ("email = 'user7@example.com'", 0.05),
        ("email = 'user7@example.com' OR email = 'nobody'", 0.05),
        ("city IN ('city 1', 'city 2')", 0.01),
        ("day = '1975-01-01'", 0.05),
        ("year(day) = 1975", 0.15),
    ],
)
def test_lookups_scan_few_rows(table, where, share):
    assert 0 < run(table, where).stats.rows_scanned < share * COUNT


@pytest.mark.parametrize(
    ("where", "materialize", "way"),
    [
        ("percent < 1", "auto", "late"),
        ("percent < 90", "auto", "early"),
        ("percent < 1", "early", "early"),
        ("percent < 90", "late", "late"),
    ],
)
def test_columns_are_read_early_or_late(table, where, materialize, way):
    line = line_with(run(table, where, materialize=materialize), "amount")
    assert re.search(rf"[%)] +{way} ", line)
    assert re.search(r"\b0 late" if way == "early" else r"\b0 early", line)


def test_a_wrong_estimate_is_corrected_by_the_masks(table):
    line = line_with(run(table, "percent * 1 = percent"), "amount")
    assert re.search(r"% +late ", line)
    assert line.endswith(" 0 late")


def test_top_n_on_the_key_stops_early(table):
    result = table.scan(order_by="id DESC", limit=3)
    assert result.to_arrow()["id"].to_pylist() == [COUNT - 1, COUNT - 2, COUNT - 3]
    assert result.stats.rows_scanned < COUNT / 4


def test_explain_adds_the_actual_figures_after_a_read(table):
    result = table.scan(where="id >= 1000 AND id <= 1999 AND percent <> 5")
    assert "1000 <= id < 2000" in result.explain()
    assert "percent not in (5)" in result.explain()
    assert "actual" not in result.explain()
    result.to_arrow()
    assert "399,000 by the key index" in result.explain()
    assert "of 1,000 tested" in result.explain()


def test_statistics_outlast_a_small_commit_but_not_a_large_one(db, monkeypatch):
    table = db.create_table("t", pa.schema({"x": pa.int64()}))
    table.write({"x": np.arange(10_000)})
    looked, summarise = [], statistics._summarise
    monkeypatch.setattr(
        statistics, "_summarise", lambda *args: looked.append(1) or summarise(*args)
    )
    for rows, looks in [(0, 1), (10, 1), (10_000, 2)]:
        table.write({"x": np.arange(rows)})
        table.scan().to_arrow()
        assert len(looked) == looks
