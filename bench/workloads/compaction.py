"""Compacting a table whose segments all overlap, with ample memory and with a tenth of its size."""

import multiprocessing
import shutil
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import pystore as ps
from bench.datasets.orders import USUAL_ROWS, order_rows
from bench.measure import Measurement, measure
from bench.setup import Setup
from bench.workload import Case, Figures, Goal, workload

RUNS = 5  # one fewer than would be merged without being asked
SMALLEST_LIMIT = 32 * 10**6


def _compact(folder: Path, threads: int, memory_limit: int | None, rows: int) -> Measurement:
    with ps.open(folder, threads=threads, memory_limit=memory_limit) as db:
        table = db.table("orders")
        case = Case("compact", {"pystore": lambda _: table.compact()}, rounds=1, warm_up=False)
        measured = measure(case, seed=0)
        assert np.array_equal(table.scan(["id"]).to_arrow()["id"], np.arange(rows))
    return measured


@workload("compaction", "Compacting five overlapping loads of the orders table")
def compaction(setup: Setup) -> Iterator[Figures]:
    rows, size = max(setup.rows(USUAL_ROWS), RUNS), 0
    with setup.scratch() as scratch:
        with ps.open(scratch / "loaded", threads=setup.threads) as db:
            for run in range(RUNS):
                part = order_rows(np.arange(run, rows, RUNS), seed=run)
                db.create_table("orders", part.schema, key="id", model="unique", exist_ok=True)
                db.table("orders").write(part)
                size += part.nbytes
        tight = max(size // 10, SMALLEST_LIMIT)
        measured = {}
        for name, limit in {"ample": None, "tight": tight}.items():
            folder = shutil.copytree(scratch / "loaded", scratch / name)
            # A new process has no freed memory to reuse, which would hide what the merge takes.
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                measured[name] = pool.submit(_compact, folder, setup.threads, limit, rows).result()
    yield Figures("time", {name: each.values["pystore"] for name, each in measured.items()})
    yield Figures(
        "peak memory",
        {"tight": measured["tight"].peak_memory["pystore"], "memory_limit": tight, "table": size},
        "B",
        [Goal(1, "memory_limit")],
    )
