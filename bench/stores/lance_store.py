"""Lance datasets, queried with their own SQL. Keys of unique tables get a B-tree index."""

import os

import lance
import pyarrow as pa
import sqlglot
from sqlglot import exp

from bench.stores.store import Rows, Store


def _adapt(node: exp.Expr) -> exp.Expr:
    if isinstance(node, exp.IntDiv):  # Lance's own division drops the remainder of integers
        return exp.Div(this=node.this, expression=node.expression)
    if isinstance(node, exp.Avg):  # it would round an average of decimals
        return exp.Avg(this=exp.cast(node.this, "double"))
    return node


class LanceStore(Store):
    version = lance.__version__

    def open(self) -> None:
        os.environ["LANCE_CPU_THREADS"] = str(self.threads)
        self.tables = {
            table: lance.dataset(self.folder / table)
            for table in self.dataset.keys
            if (self.folder / table).exists()
        }

    def load(self, table: str, rows: Rows) -> None:
        self.tables[table] = lance.write_dataset(rows, self.folder / table)
        if self.dataset.unique:
            self.tables[table].create_scalar_index(self.dataset.keys[table][0], "BTREE")

    def translate(self, sql: str) -> str:
        return sqlglot.parse_one(sql, "duckdb").transform(_adapt).sql("duckdb")

    def sql(self, text: str) -> pa.Table:
        [(name, table)] = self.tables.items()
        rows: pa.Table = table.sql(text).table_name(name).build().to_stream_reader().read_all()
        return rows

    def close(self) -> None:
        self.tables.clear()


STORE = LanceStore
