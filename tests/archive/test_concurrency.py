"""Archiving beside other processes that write, merge, vacuum and read."""

import os
from datetime import timedelta

import numpy as np
import pyarrow as pa

import pystore as ps
from tests.archive.readings import KEY, NOW, YEAR, readings
from tests.storage.processes import FORK, Child

ROWS = readings(40_000).select(KEY)
ROUNDS, BATCH = 40, 2000


def test_no_row_is_lost_or_doubled_and_no_object_is_left_over(tmp_path):
    path, cold, finished = tmp_path / "db", tmp_path / "cold", FORK.Event()

    def ones(rows):
        return rows.append_column("n", pa.array(np.ones(len(rows), np.int64)))

    with ps.open(path) as db:
        options = {"model": "aggregate", "aggregates": {"n": "sum"}, "history": timedelta(0)}
        table = db.create_table("t", ones(ROWS).schema, key=KEY, **options)
        table.write(ones(ROWS))
        table.set_archive(cold, column="time", older_than=YEAR)

    def write():
        with ps.open(path) as db:
            for seed in range(ROUNDS):
                chosen = np.random.default_rng(seed).choice(len(ROWS), BATCH, replace=False)
                db.table("t").write(ones(ROWS.take(chosen)))

    def until_finished(step):
        with ps.open(path) as db:
            step(db)
            while not finished.wait(0.01):
                step(db)

    def read(db):
        db.table("t").vacuum()
        [found] = db.sql("SELECT count(*) AS keys, sum(n) AS n FROM t").to_pylist()
        assert (found["keys"], (found["n"] - len(ROWS)) % BATCH) == (len(ROWS), 0)
        assert db.table("t").get_many(ROWS[::999]).num_rows == len(ROWS[::999])

    with (
        Child(until_finished, lambda db: db.table("t").archive(NOW)) as archiver,
        Child(until_finished, read) as reader,
        Child(write) as writer,
    ):
        writer.result()
        finished.set()
        archiver.result()
        reader.result()
    with ps.open(path) as db:
        db.table("t").archive(NOW)
        total = db.sql("SELECT sum(n) AS n FROM t").to_pylist()
        assert total == [{"n": len(ROWS) + ROUNDS * BATCH}]
        stored = sum(os.path.getsize(cold / name) for name in os.listdir(cold))
        assert stored == db.table("t").info().archive_bytes > 0
        assert db.verify() == []
