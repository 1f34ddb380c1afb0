"""Upserts into the orders table, lookups by key, and what the upserts do to queries."""

import multiprocessing
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from random import Random
from typing import Any

import numpy as np
import pyarrow as pa

import pystore as ps
from bench.answers import same_rows, same_value
from bench.datasets import orders
from bench.datasets.orders import USUAL_ROWS, order_rows
from bench.measure import Measurement, measure
from bench.setup import Setup
from bench.stores import Store
from bench.workload import Case, Figures, Goal, sql_case, workload

KEYED_PEERS = ("duckdb", "chdb", "lance")
SMALL_UPSERTS = 3000
SLOW_PEER_SECONDS = 10
TIGHT_MEMORY = 128 * 10**6
STREAMED_ROWS = 20_000


def random_orders(random: Random, count: int, among: int) -> pa.Table:
    seed = random.getrandbits(32)
    return order_rows(np.random.default_rng(seed).choice(among, min(count, among), False), seed)


def filtered_group_by(random: Random) -> str:
    least = random.randrange(900)
    return (
        "SELECT city, count(*) AS n, sum(price) AS total FROM orders"
        f" WHERE quantity BETWEEN {least} AND {least + 99} GROUP BY city"
    )


def _upserter(name: str, store: Any) -> Callable[[pa.Table], object]:
    def duckdb(rows: pa.Table) -> None:
        """Faster than INSERT OR REPLACE, and a short list of keys lets it use its index."""
        keys = "SELECT id FROM incoming"
        if len(rows) <= 1000:
            keys = ", ".join(map(str, rows["id"].to_pylist()))
        store.connection.register("incoming", rows)
        store.connection.execute(
            f"BEGIN; DELETE FROM orders WHERE id IN ({keys});"
            " INSERT INTO orders SELECT * FROM incoming; COMMIT"
        )

    def lance(rows: pa.Table) -> None:
        merge = store.tables["orders"].merge_insert("id")
        merge.when_matched_update_all().when_not_matched_insert_all().execute(rows)

    if name == "pystore":
        return store.db.table("orders").write  # type: ignore[no-any-return]
    if name == "chdb":
        return partial(store.insert, "orders")
    return {"duckdb": duckdb, "lance": lance}[name]


def _upserters(stores: Mapping[str, Store]) -> dict[str, Callable[[pa.Table], object]]:
    return {name: _upserter(name, store) for name, store in stores.items()}


def _after_and_before(name: str, after: Store, before: Store) -> Case:
    """The untouched copy holds other rows, so its answer is not compared."""
    runs = {"after": after.sql, "before": before.sql}
    return Case(name, runs, filtered_group_by, goals=[Goal(1 / 1.25, "before")], repeat=5)


@workload("upsert", "Upserting 100,000 random keys")
def upsert(setup: Setup) -> Iterator[Case]:
    rows = setup.rows(USUAL_ROWS)
    dataset = orders(rows, unique=True)
    batch = partial(random_orders, count=setup.rows(100_000), among=rows)
    with setup.stores(dataset, KEYED_PEERS, writable=True) as stores:
        upserters = _upserters(stores)

        def then_query(name: str, drawn: tuple[pa.Table, str]) -> pa.Table:
            upserters[name](drawn[0])
            return stores[name].sql(drawn[1])

        def translated(name: str, drawn: tuple[pa.Table, str]) -> tuple[pa.Table, str]:
            return drawn[0], stores[name].translate(drawn[1])

        yield sql_case("query before", stores, filtered_group_by)
        yield Case("upsert", upserters, batch, goals=[Goal(10, "duckdb")], rounds=5)
        yield Case(
            "upsert and query",
            {name: partial(then_query, name) for name in stores},
            lambda random: (batch(random), filtered_group_by(random)),
            {name: partial(translated, name) for name in stores},
            check=same_rows,
            goals=[Goal(2, "chdb")],
            rounds=3,
        )
        yield sql_case("query after", stores, filtered_group_by)
        with setup.stores(dataset, []) as untouched:
            yield _after_and_before(
                "query, after and before", stores["pystore"], untouched["pystore"]
            )


@workload("small-upserts", "Durable 100-row upserts, sustained")
def small_upserts(setup: Setup) -> Iterator[Case | Figures]:
    rows = setup.rows(USUAL_ROWS)
    dataset, random = orders(rows, unique=True), Random(0)
    batches = [random_orders(random, 100, rows) for _ in range(setup.rows(SMALL_UPSERTS))]
    with setup.stores(dataset, KEYED_PEERS, writable=True) as stores:
        seconds: dict[str, list[float]] = {}
        for name, write in _upserters(stores).items():
            taken, deadline = seconds.setdefault(name, []), time.perf_counter() + SLOW_PEER_SECONDS
            for batch in batches:
                start = time.perf_counter()
                write(batch)
                taken.append(time.perf_counter() - start)
                if name != "pystore" and start > deadline:
                    setup.notes.append(f"{name} was stopped after {len(taken):,} upserts")
                    break
            _check_holds(stores[name], batch)
        means = {name: sum(taken) / len(taken) for name, taken in seconds.items()}
        yield Figures("mean, compaction included", means, goals=[Goal(2)])
        yield Figures("slowest", {name: max(taken) for name, taken in seconds.items()})
        with setup.stores(dataset, []) as untouched:
            yield _after_and_before(
                "query, after and before", stores["pystore"], untouched["pystore"]
            )


def _check_holds(store: Store, batch: pa.Table) -> None:
    row = batch.slice(0, 1).select(["id", "url"]).to_pylist()[0]
    found = store.sql(store.translate(f"SELECT id, url FROM orders WHERE id = {row['id']}"))
    same_value(found.to_pylist(), [row])


def _getter(name: str, store: Any) -> Callable[[int], list[object]]:
    """Gives the row's Python values."""
    if name == "pystore":
        table = store.db.table("orders")
        return lambda id: list(table.get(id).values())
    if name == "duckdb":
        execute = store.connection.execute
        return lambda id: list(execute("SELECT * FROM orders WHERE id = ?", [id]).fetchall()[0])

    def through_arrow(id: int) -> list[object]:
        if name == "lance":
            found = store.tables["orders"].to_table(filter=f"id = {id}")
        else:
            found = store.sql(f"SELECT * FROM orders WHERE id = {id}")
        return list(found.to_pylist()[0].values())

    return through_arrow


def _same_order(got: list[Any], expected: list[Any]) -> None:
    """chDB's times have a zone."""
    same_value([got[0], got[1].replace(tzinfo=None), *got[2:]], expected)


@workload("get", "Get by key", Goal(10))
def get(setup: Setup) -> Iterator[Case]:
    rows = setup.rows(USUAL_ROWS)
    with setup.stores(orders(rows, unique=True), KEYED_PEERS) as stores:
        getters = {name: _getter(name, store) for name, store in stores.items()}
        yield Case("one row", getters, lambda r: r.randrange(rows), check=_same_order, repeat=200)


def _stream_shuffled(folder: Path, threads: int, rows: int, columns: list[str]) -> Measurement:
    ids = np.random.default_rng(0).permutation(rows)
    batches = (
        order_rows(ids[start : start + STREAMED_ROWS], start).select(columns)
        for start in range(0, rows, STREAMED_ROWS)
    )
    with ps.open(folder, threads=threads, memory_limit=TIGHT_MEMORY) as db:
        table = db.table("orders")
        table.write(next(batches), partial=True)  # so that imports and pools are not counted
        runs = {"pystore": lambda _: table.write(batches, partial=True)}
        measured = measure(Case("upsert", runs, rounds=1, warm_up=False), seed=0)
        same_value(table.scan().count(), rows)
    return measured


@workload("upsert-memory", "Upserting every key, shuffled, of a table several times memory_limit")
def upsert_memory(setup: Setup) -> Iterator[Figures]:
    rows, schema = setup.rows(USUAL_ROWS), order_rows(np.arange(1), 0).schema
    with setup.scratch() as folder:
        with ps.open(folder) as db:
            db.create_table("orders", schema, key=["id"], model="unique")
        writes = {"load": schema.names, "upsert": schema.names, "partial": ["id", "price"]}
        for name, columns in writes.items():
            # A new process has no freed memory to reuse, which would hide what the write takes.
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                measured = pool.submit(
                    _stream_shuffled, folder, setup.threads, rows, columns
                ).result()
            yield Figures(f"{name}: time", measured.values)
            peaks = {**measured.peak_memory, "memory_limit": TIGHT_MEMORY}
            yield Figures(f"{name}: peak memory", peaks, "B", [Goal(1, "memory_limit")])
