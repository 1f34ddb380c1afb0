"""Applies a change feed exactly once, though its events come out of order and the consumer crashes.

    python examples/change_feed.py DIRECTORY

Three things make it so. `sequence` lets the newest event of an account win whenever it arrives.
`delete_when` leaves a tombstone, so a late update cannot bring a closed account back. And each
batch is committed together with the position in the feed, under a label, so a batch that is
delivered twice is counted once.
"""

import multiprocessing
import os
import random
import sys
from collections.abc import Sequence
from typing import Any

import pystore as ps

BATCH = 50
CRASHED = 70

Event = dict[str, Any]


def make_feed(count: int = 2000) -> list[Event]:
    """Stands for a message queue: the same events on every call, shuffled in transit."""
    chance = random.Random(1)
    events = [
        {
            "account": chance.randrange(150),
            "sequence": sequence,
            "balance": chance.randrange(10_000),
            "closed": chance.random() < 0.1,
        }
        for sequence in range(count)
    ]
    return sorted(events, key=lambda event: event["sequence"] + chance.randrange(400))


def create_tables(db: ps.Database) -> None:
    db.create_table(
        "accounts",
        {"account": "int64", "sequence": "int64", "balance": "int64"},
        key=["account"],
        model="unique",
        sequence="sequence",
        exist_ok=True,
    )
    db.create_table(
        "progress",
        {"feed": "string", "position": "int64", "events": "int64"},
        key=["feed"],
        model="aggregate",
        aggregates={"position": "max", "events": "sum"},
        exist_ok=True,
    )


def apply_batch(db: ps.Database, start: int, events: Sequence[Event]) -> None:
    with db.transaction(label=f"accounts from {start}") as tx:
        tx.table("accounts").write(events, delete_when="closed")
        tx.table("progress").write(
            [{"feed": "accounts", "position": start + len(events), "events": len(events)}]
        )


def consume(path: str, crash_after: int) -> None:
    feed = make_feed()
    with ps.open(path) as db:
        create_tables(db)
        progress = db.table("progress").get("accounts")
        # Like most queues, this one delivers the last batch again after a crash.
        resume = max(progress["position"] - BATCH, 0) if progress else 0
        for number, start in enumerate(range(resume, len(feed), BATCH)):
            if number == crash_after:
                os._exit(CRASHED)
            apply_batch(db, start, feed[start : start + BATCH])


def main(path: str) -> None:
    crashes = 0
    while True:
        consumer = multiprocessing.Process(target=consume, args=(path, 7 + crashes))
        consumer.start()
        consumer.join()
        if consumer.exitcode != CRASHED:
            break
        crashes += 1
    if consumer.exitcode:
        sys.exit("the consumer failed")
    with ps.open(path, read_only=True) as db:
        [progress] = db.table("progress").scan().to_pylist()
        [totals] = db.sql("SELECT count(*) AS open, sum(balance) AS held FROM accounts").to_pylist()
    print(f"{progress['events']} events applied, through {crashes} crashes")
    print(f"{totals['open']} open accounts hold {totals['held']}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
