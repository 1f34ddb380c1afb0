"""The same queries on a table with secondary indexes and on one without."""

from collections.abc import Callable, Iterator
from functools import partial
from random import Random

import pyarrow as pa

import pystore as ps
from bench.answers import same_rows
from bench.datasets import orders
from bench.setup import Setup
from bench.workload import Case, Figures, Goal, workload

_INDEXES = {"url": "bloom", "city": "bitmap", "quantity": "bitmap", "price": "bloom"}
_USUAL_ROWS = 3_000_000


def _conditions(rows: pa.Table) -> dict[str, Callable[[Random], str]]:
    def some(random: Random, column: str, count: int = 1) -> str:
        values = (rows[column][random.randrange(len(rows))].as_py() for _ in range(count))
        return f"{column} IN ({', '.join(map(repr, values))})"

    def near_a_key(random: Random) -> str:
        start = random.randrange(len(rows))
        return f"id BETWEEN {start} AND {start + 20_000}"

    return {
        "one key": lambda r: some(r, "id"),
        "one URL": lambda r: some(r, "url"),
        "100 URLs": lambda r: some(r, "url", 100),
        "one price": lambda r: some(r, "price"),
        "100 prices": lambda r: some(r, "price", 100),
        "one city": lambda r: some(r, "city"),
        "5 cities": lambda r: some(r, "city", 5),
        "100 cities": lambda r: some(r, "city", 100),
        "all but one city": lambda r: f"NOT {some(r, 'city')}",
        "half the quantities": lambda r: f"quantity < {r.randint(490, 510)}",
        "a city and a quantity": lambda r: f"{some(r, 'city')} AND {some(r, 'quantity')}",
        "a city or a quantity": lambda r: f"{some(r, 'city')} OR {some(r, 'quantity')}",
        "a city in a key range": lambda r: f"{some(r, 'city')} AND {near_a_key(r)}",
    }


def _total(db: ps.Database, table: str, where: str) -> pa.Table:
    return db.sql(f"SELECT count(*), sum(id) FROM {table} WHERE {where}").to_arrow()


@workload("indexes", "Secondary indexes, used only where they pay")
def indexes(setup: Setup) -> Iterator[Case | Figures]:
    rows = orders(setup.rows(_USUAL_ROWS)).read("orders")
    tables = {"indexed": _INDEXES, "plain": None}
    with setup.scratch() as folder, ps.open(folder, threads=setup.threads) as db:
        for name, chosen in tables.items():
            db.create_table(name, rows.schema, key=["id"], model="unique", indexes=chosen).write(
                rows
            )
        conditions = _conditions(rows)
        for name, most in {"one URL": 5, "one key": 0.1}.items():
            result = db.table("indexed").scan(where=conditions[name](Random(0)))
            result.to_arrow()
            scanned = {"scanned": 100 * result.stats.rows_scanned / len(rows), "allowed": most}
            yield Figures(f"rows scanned for {name}", scanned, "%", [Goal(1, "allowed")])
        runs = {name: partial(_total, db, name) for name in tables}
        for name, draw in conditions.items():
            yield Case(name, runs, draw, check=same_rows, goals=[Goal(1 / 1.1, "plain")], repeat=9)
