"""Keeps a rollup of page views that forked workers read while it is being written.

    python examples/live_rollup.py DIRECTORY

An aggregate table folds the raw views as they are written, so a reader finds one row per page and
minute. The workers inherit the open handle, as those of a pre-forking web server do, and each
query sees whole commits only.
"""

import multiprocessing
import sys
from multiprocessing.synchronize import Event

import numpy as np
import pyarrow as pa

import pystore as ps

COMMITS = 300
VIEWS_PER_COMMIT = 200
WORKERS = 3
PAGES = np.array(["/", "/pricing", "/docs", "/blog", "/about"])


def views(commit: int) -> dict[str, object]:
    chance = np.random.default_rng(commit)
    minute = np.datetime64("2025-01-01T00:00:00") + np.timedelta64(commit // 20, "m")
    return {
        "minute": np.full(VIEWS_PER_COMMIT, minute),
        "page": chance.choice(PAGES, VIEWS_PER_COMMIT, p=[0.4, 0.25, 0.2, 0.1, 0.05]),
        "views": np.ones(VIEWS_PER_COMMIT, np.int64),
        "slowest_ms": chance.integers(5, 900, VIEWS_PER_COMMIT),
    }


def serve(db: ps.Database, number: int, finished: Event) -> None:
    totals = set()
    while True:
        last = finished.wait(0.002)
        rows = db.sql("SELECT page, sum(views) AS views FROM rollup GROUP BY page").to_pylist()
        total = sum(row["views"] for row in rows)
        if total % VIEWS_PER_COMMIT:
            sys.exit("a worker saw part of a commit")
        totals.add(total)
        if last:
            print(f"worker {number} watched {len(totals)} totals go by, up to {total}")
            return


def main(path: str) -> None:
    forking = multiprocessing.get_context("fork")
    with ps.open(path) as db:
        rollup = db.create_table(
            "rollup",
            {
                "minute": pa.timestamp("s"),
                "page": "string",
                "views": "int64",
                "slowest_ms": "int32",
            },
            key=["minute", "page"],
            model="aggregate",
            aggregates={"views": "sum", "slowest_ms": "max"},
            exist_ok=True,
        )
        finished = forking.Event()
        workers = [forking.Process(target=serve, args=(db, n, finished)) for n in range(WORKERS)]
        for worker in workers:
            worker.start()
        try:
            for commit in range(COMMITS):
                rollup.write(views(commit))
        finally:
            finished.set()
            for worker in workers:
                worker.join()
        if any(worker.exitcode for worker in workers):
            sys.exit("a worker failed")
        print(f"{COMMITS * VIEWS_PER_COMMIT} views were folded into {rollup.info().rows} rows")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
