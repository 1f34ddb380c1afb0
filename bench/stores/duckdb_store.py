"""DuckDB on its own file."""

import duckdb
import pyarrow as pa

from bench.stores.store import Rows, Store


class DuckDBStore(Store):
    version = duckdb.__version__

    def open(self) -> None:
        self.connection = duckdb.connect(
            self.folder / "data.duckdb",
            read_only=not self.writable,
            config={"threads": self.threads},
        )
        self.connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")

    def load(self, table: str, rows: Rows) -> None:
        self.connection.from_arrow(rows).create(table)
        if self.dataset.unique:
            key = ", ".join(self.dataset.keys[table])
            self.connection.execute(f"ALTER TABLE {table} ADD PRIMARY KEY ({key})")
        self.connection.execute("CHECKPOINT")

    def sql(self, text: str) -> pa.Table:
        rows: pa.Table = self.connection.sql(text).to_arrow_table()
        return rows

    def close(self) -> None:
        self.connection.close()


STORE = DuckDBStore
