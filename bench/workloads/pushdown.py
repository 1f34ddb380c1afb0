"""A narrow filter through DuckDB and through Polars, beside the native scan and a full read.

The floor is the native scan, plus the other library's own time for a query on just those rows.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import pyarrow as pa

import pystore as ps
from bench.answers import same_rows
from bench.datasets import orders
from bench.datasets.orders import USUAL_ROWS
from bench.setup import Setup
from bench.stores.pystore_store import PystoreStore
from bench.workload import Case, Goal, workload

_COLUMNS = ["id", "price", "url"]


def _scan(table: ps.Table, columns: list[str], quantity: int) -> pa.Table:
    return table.scan(columns, where="quantity = ?", params=[quantity]).to_arrow()


def _runs(
    table: ps.Table, source: Callable[[], Any], query: Callable[[Any, int], object]
) -> dict[str, Callable[[int], object]]:
    needed = [*_COLUMNS, "quantity"]
    return {
        "pushed down": lambda quantity: query(source(), quantity),
        "scan": partial(_scan, table, _COLUMNS),
        "floor": lambda quantity: query(_scan(table, needed, quantity).combine_chunks(), quantity),
        "full read": lambda quantity: query(table.scan().to_arrow(), quantity),
    }


@workload(
    "pushdown", "A narrow filter through DuckDB and Polars", Goal(1 / 2, "scan", floor="floor")
)
def pushdown(setup: Setup) -> Iterator[Case]:
    import duckdb
    import polars as pl

    def by_duckdb(rows: Any, quantity: int) -> object:
        text = f"SELECT {', '.join(_COLUMNS)} FROM rows WHERE quantity = {quantity}"
        return connection.sql(text).to_arrow_table()

    def by_polars(rows: Any, quantity: int) -> object:
        frame = rows if isinstance(rows, pl.LazyFrame) else pl.DataFrame(rows).lazy()
        return frame.filter(pl.col("quantity") == quantity).select(_COLUMNS).collect().to_arrow()

    with setup.stores(orders(setup.rows(USUAL_ROWS)), []) as stores, duckdb.connect() as connection:
        store = stores["pystore"]
        assert isinstance(store, PystoreStore)
        table = store.db.table("orders")
        for name, runs in {
            "0.1% of rows through DuckDB": _runs(table, table.to_dataset, by_duckdb),
            "0.1% of rows through Polars": _runs(table, table.to_lazy, by_polars),
        }.items():
            yield Case(name, runs, lambda random: random.randrange(1000), check=same_rows)
