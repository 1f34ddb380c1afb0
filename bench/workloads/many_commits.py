"""A table after 100,000 small commits, beside a copy of it taken after 100."""

import shutil
import statistics
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from random import Random

import numpy as np
import psutil
import pyarrow as pa

import pystore as ps
from bench.cache import size_on_disk
from bench.datasets.orders import USUAL_ROWS, order_rows, orders
from bench.setup import Setup
from bench.workload import Case, Figures, Goal, workload

USUAL_COMMITS = 100_000
EARLY_COMMITS = 100
COMMIT_ROWS = 100
_DRAWN_AT_ONCE = 1000
SAME_COST = Goal(1 / 1.25, "early")


def _upserts(count: int, table_rows: int, seed: int) -> Iterator[pa.Table]:
    random = np.random.default_rng(seed)
    for start in range(0, count, _DRAWN_AT_ONCE):
        commits = min(_DRAWN_AT_ONCE, count - start)
        rows = order_rows(random.integers(0, table_rows, commits * COMMIT_ROWS), seed + start)
        yield from (rows.slice(number * COMMIT_ROWS, COMMIT_ROWS) for number in range(commits))


def _bytes_written() -> int | None:
    """What this process has passed to `write` calls, on systems that say."""
    counters = getattr(psutil.Process(), "io_counters", None)
    return getattr(counters(), "write_chars", None) if counters else None


def _open_and_get(folder: Path, threads: int, key: int) -> object:
    with ps.open(folder, threads=threads, read_only=True) as db:
        return db.table("orders").get(key)


@workload("many-commits", "Opening and committing after 100,000 upserts of 100 rows")
def many_commits(setup: Setup) -> Iterator[Case | Figures]:
    table_rows, commits = setup.rows(USUAL_ROWS), setup.rows(USUAL_COMMITS)
    with setup.scratch() as scratch:
        folders = {"late": scratch / "late", "early": scratch / "early"}
        shutil.copytree(setup.loaded("pystore", orders(table_rows, unique=True)), folders["late"])
        with ps.open(folders["late"], threads=setup.threads) as db:
            for rows in _upserts(EARLY_COMMITS, table_rows, seed=1):
                db.table("orders").write(rows)
        shutil.copytree(folders["late"], folders["early"])

        seconds, given, written_before = [], 0, _bytes_written()
        with ps.open(folders["late"], threads=setup.threads) as db:
            table = db.table("orders")
            for rows in _upserts(commits, table_rows, seed=2):
                start = time.perf_counter()
                table.write(rows)
                seconds.append(time.perf_counter() - start)
                given += rows.nbytes
            assert table.info().rows == table_rows
        written = _bytes_written()

        seconds.sort()
        yield Figures("mean commit", {"pystore": statistics.fmean(seconds)})
        yield Figures("median commit", {"pystore": statistics.median(seconds)})
        yield Figures("99.9th percentile", {"pystore": seconds[len(seconds) * 999 // 1000]})
        yield Figures("slowest commit", {"pystore": seconds[-1]})
        if written is not None and written_before is not None:
            amplification = (written - written_before) / given
            yield Figures("bytes written per Arrow byte", {"pystore": amplification}, "x")
        sizes = {name: size_on_disk(folder) for name, folder in folders.items()}
        yield Figures("size with history", sizes, "B")

        yield Case(
            "open and get",
            {name: partial(_open_and_get, path, setup.threads) for name, path in folders.items()},
            lambda random: random.randrange(table_rows),
            goals=[SAME_COST],
            rounds=15,
        )

        def draw(random: Random) -> pa.Table:
            return next(_upserts(1, table_rows, random.getrandbits(32)))

        with (
            ps.open(folders["late"], threads=setup.threads) as late,
            ps.open(folders["early"], threads=setup.threads) as early,
        ):
            writes = {"late": late.table("orders").write, "early": early.table("orders").write}
            yield Case("commit", writes, draw, goals=[SAME_COST], repeat=40)
