"""A narrow filter through DuckDB and through Polars, beside the native scan and a full read."""

from collections.abc import Iterator

import pyarrow as pa

from bench.answers import same_rows
from bench.datasets import orders
from bench.datasets.orders import USUAL_ROWS
from bench.setup import Setup
from bench.stores.pystore_store import PystoreStore
from bench.workload import Case, Goal, workload


@workload("pushdown", "A narrow filter through DuckDB and Polars")
def pushdown(setup: Setup) -> Iterator[Case]:
    import duckdb
    import polars as pl

    with setup.stores(orders(setup.rows(USUAL_ROWS)), []) as stores, duckdb.connect() as connection:
        store = stores["pystore"]
        assert isinstance(store, PystoreStore)
        table, columns = store.db.table("orders"), ["id", "price", "url"]
        connection.register("orders", table.to_dataset())

        def native(quantity: int) -> pa.Table:
            return table.scan(columns, where="quantity = ?", params=[quantity]).to_arrow()

        def through_duckdb(quantity: int) -> object:
            text = f"SELECT {', '.join(columns)} FROM orders WHERE quantity = {quantity}"
            return connection.sql(text).to_arrow_table()

        def through_polars(quantity: int) -> pa.Table:
            frame = table.to_lazy().filter(pl.col("quantity") == quantity).select(columns)
            return frame.collect().to_arrow()

        def full_read(quantity: int) -> pa.Table:
            rows = table.scan().to_arrow()
            return rows.filter(rows["quantity"].to_numpy() == quantity).select(columns)

        for name, run in {"to_dataset": through_duckdb, "to_lazy": through_polars}.items():
            yield Case(
                f"0.1% of rows by {name}",
                {name: run, "scan": native, "full read": full_read},
                lambda random: random.randrange(1000),
                check=same_rows,
                goals=[Goal(1 / 2, "scan")],
            )
