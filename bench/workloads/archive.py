"""Three years of readings, moved into an archive day by day, beside the same rows as Parquet.

The archive is a directory. Reads take the same bytes and ranges from it as from S3.
"""

import io
import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import mean

import numpy as np
import pyarrow as pa

import pystore as ps
from bench.setup import Setup
from bench.workload import Figures, Goal, workload

START, DAYS, YEAR = datetime(2021, 1, 1, tzinfo=UTC), 3 * 365, timedelta(days=365)
NOW = START + timedelta(days=DAYS)
KEY = ["dataId", "time"]
_ROWS_PER_ID = 1000  # on average
_IDS_SAMPLED = 50


def readings(count: int) -> pa.Table:
    """In time order. The ids follow Zipf's law, from tens of rows to hundreds of thousands."""
    random = np.random.default_rng(5)
    ids = max(count // _ROWS_PER_ID, 1)
    weights = random.permutation(1 / np.arange(1, ids + 1))
    chosen = random.choice(ids, count, p=weights / weights.sum())
    milliseconds = np.sort(random.integers(0, DAYS * 86_400_000, count))
    usual = random.uniform(0, 100, ids)
    return pa.table(
        {
            "dataId": chosen + 100_000,
            "time": pa.array(
                milliseconds + int(START.timestamp()) * 1000, pa.timestamp("ms", "UTC")
            ),
            "value": (usual[chosen] + random.normal(0, 2, count)).round(2),
            "battery": random.integers(0, 101, count).astype(np.int16),
            "state": pa.array(["ok", "late", "estimated"]).take(
                random.choice(3, count, p=[0.9, 0.07, 0.03])
            ),
        }
    )


class _CountingFile(io.FileIO):
    bytes_read = 0

    def read(self, size: int | None = -1, /) -> bytes:
        data = super().read(size)
        self.bytes_read += len(data)
        return data


def _read_parquet(path: Path, id: int) -> tuple[pa.Table, int]:
    import pyarrow.parquet as pq

    with _CountingFile(path) as file:
        return pq.read_table(file, filters=[("dataId", "=", id)]), file.bytes_read


def _archive_in_steps(path: Path, rows: pa.Table, days: int) -> float:
    """Writes and archives `days` at a time, as a service would. Returns the seconds archiving."""
    day = rows["time"].cast(pa.int64()).to_numpy() // 86_400_000
    ends = [*range(days, DAYS, days), DAYS]
    cuts = np.searchsorted(day - day[0], ends).tolist()
    seconds = 0.0
    with ps.open(path / "db") as db:
        table = db.create_table(
            "readings", rows.schema, key=KEY, model="duplicate", history=timedelta(0)
        )
        table.set_archive(path / "archive", column="time", older_than=YEAR)
        for end, start, stop in zip(ends, [0, *cuts], cuts, strict=False):
            table.write(rows.slice(start, stop - start))
            began = time.perf_counter()
            table.archive(START + timedelta(days=end))
            seconds += time.perf_counter() - began
    return seconds


@workload("archive", "The size of an archive, and what one id costs to read from it")
def archive(setup: Setup) -> Iterator[Figures]:
    import pyarrow.compute as pc
    import pyarrow.parquet as pq

    rows = readings(setup.rows(10_000_000))
    due = rows.filter(pc.field("time") < NOW - YEAR).sort_by([(key, "ascending") for key in KEY])
    ids = np.unique(due["dataId"].to_numpy())
    sample = np.random.default_rng(6).choice(ids, min(_IDS_SAMPLED, len(ids))).tolist()
    daily = max(round(1 / setup.scale), 1)
    for label, days in (("one run", DAYS), (f"a run every {daily} d", daily)):
        with setup.scratch() as folder:
            parquet, path = folder / "readings.parquet", folder / "db"
            pq.write_table(due, parquet, compression="zstd", row_group_size=100_000)
            yield Figures(f"{label}: archiving", {"pystore": _archive_in_steps(folder, rows, days)})
            sizes = [each.stat().st_size for each in (folder / "archive").iterdir()]
            yield Figures(f"{label}: objects", {"pystore": len(sizes)}, "objects")
            size = {"pystore": sum(sizes), "parquet": parquet.stat().st_size}
            yield Figures(f"{label}: size", size, "B", [Goal(1, "parquet")])

            ours, theirs = [], []
            for id in sample:
                with ps.open(path, read_only=True) as db:
                    result = db.table("readings").scan(where=f"dataId = {id}", tier="archive")
                    expected, bytes_read = _read_parquet(parquet, id)
                    found = result.to_arrow().sort_by([(key, "ascending") for key in KEY])
                    assert found.equals(expected), f"the rows of id {id} differ"
                    ours.append(result.stats)
                    theirs.append(bytes_read)
            read = {
                "pystore": mean(stats.archive_bytes for stats in ours),
                "parquet": mean(theirs),
                "3% of the archive": 0.03 * sum(sizes),
            }
            goals = [Goal(2, "parquet"), Goal(1, "3% of the archive")]
            yield Figures(f"{label}: bytes for one id", read, "B", goals)
            requests = mean(stats.archive_requests for stats in ours)
            yield Figures(f"{label}: ranges for one id", {"pystore": requests}, "requests")
            with ps.open(path, read_only=True) as db:
                recent = db.table("readings").scan(where="time >= ?", params=[NOW - YEAR])
                assert recent.to_arrow().num_rows == len(rows) - len(due)
                requests = recent.stats.archive_requests
            assert not requests, "a query on recent rows reached the archive"
            yield Figures(f"{label}: recent rows", {"pystore": requests}, "requests")
