"""Three years of readings, of which the first two are due."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

START = datetime(2021, 1, 1, tzinfo=UTC)
NOW = START + timedelta(days=3 * 365)
YEAR = timedelta(days=365)
CUTOFF = NOW - YEAR
KEY = ["dataId", "time"]


def readings(count, ids=300, seed=0):
    """In time order. A few ids have most of the rows."""
    random = np.random.default_rng(seed)
    seconds = np.linspace(START.timestamp(), NOW.timestamp(), count, endpoint=False)
    weights = 1 / np.arange(1, ids + 1)
    return pa.table(
        {
            "dataId": random.choice(ids, count, p=weights / weights.sum()),
            "time": pa.array(seconds.astype(np.int64), pa.timestamp("s", "UTC")),
            "value": random.normal(20, 5, count).round(2),
            "state": random.choice(["ok", "late", "estimated"], count),
            "serial": random.permutation(count),
        }
    )


def create(db, rows, location, model="unique", **options):
    table = db.create_table("readings", rows.schema, key=KEY, model=model, **options)
    table.write(rows)
    table.set_archive(location, column="time", older_than=YEAR)
    return table


def archived(db, rows, location, **options):
    table = create(db, rows, location, **options)
    assert table.archive(NOW) == len(due(rows))
    return table


def due(rows, cutoff=CUTOFF):
    return rows.filter(pc.field("time") < cutoff)


def in_order(rows):
    return rows.sort_by([(name, "ascending") for name in rows.column_names])


def assert_holds(table, rows, **options):
    assert in_order(table.scan(**options).to_arrow()).equals(in_order(rows))
