"""Loading SSB flat from Arrow in memory, and the space that it then takes."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

from bench.cache import size_on_disk
from bench.datasets import Dataset, ssb_flat
from bench.datasets.ssb import USUAL_ROWS
from bench.setup import Setup
from bench.stores import FILE_PEERS, Store, store_class
from bench.workload import Case, Figures, Goal, workload


def load_case(setup: Setup, dataset: Dataset, folder: Path, peers: Sequence[str]) -> Case:
    """Times creating, filling and closing a table in an empty, open store."""
    [table] = dataset.keys
    rows = dataset.read(table)

    def empty_store(name: str, drawn: None) -> Store:
        shutil.rmtree(folder)
        folder.mkdir()
        os.sync()  # no contender pays for what another left unwritten
        return store_class(name)(folder, dataset, setup.threads, writable=True)

    def load(store: Store) -> None:
        with closing(store):
            store.load(table, rows)

    names = setup.contenders(peers)
    prepare = {name: partial(empty_store, name) for name in names}
    large = len(rows) > 1_000_000
    runs = dict.fromkeys(names, load)
    return Case("load", runs, prepare=prepare, rounds=3 if large else 9, warm_up=not large)


@workload("load", "Bulk load of SSB flat", Goal(3, "duckdb"), Goal(2, FILE_PEERS))
def bulk_load(setup: Setup) -> Iterator[Case]:
    setup.notes.append("Lance and Vortex are timed without a sync.")
    with setup.scratch() as folder:
        yield load_case(setup, ssb_flat(setup.rows(USUAL_ROWS)), folder, FILE_PEERS)


@workload("size", "Size on disk of SSB flat")
def size(setup: Setup) -> Iterator[Figures]:
    dataset = ssb_flat(setup.rows(USUAL_ROWS))
    setup.reload = True  # a cached table may come from older encoders
    sizes = {
        name: size_on_disk(setup.loaded(name, dataset)) for name in setup.contenders(FILE_PEERS)
    }
    yield Figures("bytes", sizes, "B", [Goal(1, FILE_PEERS)])
