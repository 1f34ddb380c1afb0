"""The query and load workloads on 10,000 rows, where fixed costs decide."""

from collections.abc import Iterator

from bench.datasets import orders, ssb_flat
from bench.setup import Setup
from bench.workload import Case, Goal, sql_case, workload
from bench.workloads import rows_out, shapes, ssb
from bench.workloads.load import load_case

_ROWS = 10_000


@workload("small", "Tables of 10,000 rows", Goal(1, "duckdb"))
def small(setup: Setup) -> Iterator[Case]:
    for dataset, queries in (
        (ssb_flat(_ROWS), ssb.QUERIES),
        (orders(_ROWS), {**shapes.QUERIES, **rows_out.QUERIES}),
    ):
        with setup.stores(dataset, ["duckdb"]) as stores:
            for name, draw in queries.items():
                yield sql_case(name, stores, draw, repeat=5)
    with setup.scratch() as folder:
        yield load_case(setup, ssb_flat(_ROWS), folder, ["duckdb"])
