"""An aggregate table, beside keeping the same loads as they came and merging them at read time."""

import time
from collections.abc import Iterator
from random import Random

import numpy as np
import pyarrow as pa

import pystore as ps
from bench.answers import same_rows
from bench.datasets.orders import CITIES, USUAL_ROWS
from bench.setup import Setup
from bench.workload import Case, Figures, Goal, workload
from pystore import native
from pystore.merge import merge_sorted

LOADS = 10
FUNCTIONS = {"city": "replace", "quantity": "sum", "price": "sum"}
_MERGE_BYTES = 4 << 20


def _load(ids: np.ndarray[tuple[int, ...], np.dtype[np.int64]], seed: int) -> pa.Table:
    random = np.random.default_rng(seed)
    return pa.table(
        {
            "id": pa.array(ids),
            "city": pa.array(CITIES).take(ids * 7919 % len(CITIES)),
            "quantity": pa.array(random.integers(0, 1000, len(ids))),
            "price": pa.array(random.integers(100, 100_000, len(ids))),
        }
    )


def _query(table: str, least: int) -> str:
    return (
        f"SELECT city, sum(price) AS total FROM {table}"
        f" WHERE quantity BETWEEN {least} AND {least + 99} GROUP BY city"
    )


def _by_city(rows: pa.Table) -> pa.Table:
    return rows.group_by("city").aggregate([("price", "sum")])


def _merge_at_read(loads: list[ps.Table], least: int) -> pa.Table:
    """The filter is on a sum, so it can only run once each key's rows have met."""
    streams = [(pa.table(batch) for batch in load.scan(order_by="id").batches()) for load in loads]
    rows = pa.concat_tables(merge_sorted(streams, [0], _MERGE_BYTES))
    starts = native.key_starts(rows.select([0]))
    quantity, price = (np.add.reduceat(rows[n].to_numpy(), starts) for n in ("quantity", "price"))
    passing = (least <= quantity) & (quantity <= least + 99)
    return _by_city(
        native.take_rows(rows.select([1]), starts[passing]).append_column(
            "price", pa.array(price[passing])
        )
    )


@workload("folding", "Folding at write time or merging at read time")
def folding(setup: Setup) -> Iterator[Case | Figures]:
    rows = setup.rows(USUAL_ROWS)
    random = np.random.default_rng(0)
    data = [_load(np.arange(rows), 0)]
    data += [_load(random.integers(0, rows, rows // 100 + 1), seed + 1) for seed in range(LOADS)]
    schema = data[0].schema
    with setup.scratch() as folder, ps.open(folder, threads=setup.threads) as db:
        before, after = (
            db.create_table(name, schema, key=["id"], model="aggregate", aggregates=FUNCTIONS)
            for name in ("untouched", "folded")
        )
        apart = [
            db.create_table(f"load{at}", schema, key=["id"], model="duplicate")
            for at in range(len(data))
        ]
        for table in (before, after, apart[0]):
            table.write(data[0])
        seconds = {"fold at write": 0.0, "merge at read": 0.0}
        for load, own in zip(data[1:], apart[1:], strict=True):
            for name, table in zip(seconds, (after, own), strict=True):
                start = time.perf_counter()
                table.write(load)
                seconds[name] += (time.perf_counter() - start) / LOADS
        yield Figures("a load of 1% of the keys", seconds)

        def draw(random: Random) -> int:
            return random.randrange(900)

        def folded(least: int) -> pa.Table:
            return db.sql(_query("folded", least)).to_arrow()

        runs = {"fold at write": folded, "merge at read": lambda n: _merge_at_read(apart, n)}
        yield Case("query", runs, draw, check=same_rows, rounds=5)
        runs = {"after": folded, "before": lambda n: db.sql(_query("untouched", n)).to_arrow()}
        yield Case(
            "query, after and before", runs, draw, goals=[Goal(1 / 1.25, "before")], repeat=5
        )
