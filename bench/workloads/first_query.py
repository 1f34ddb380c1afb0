"""Opening a database and answering one query, in a process that has done nothing else."""

import json
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from random import Random
from typing import Any

from bench.datasets.orders import CITIES, USUAL_ROWS, orders
from bench.setup import Setup
from bench.workload import Figures, Goal, workload

ROUNDS = 7

# It first imports whatever an earlier run ended up with, so that no import falls inside the timing.
_PROGRAM = """
import importlib, json, sys, time
store, folder, threads, text, modules = json.load(sys.stdin)
for module in modules:
    try:
        importlib.import_module(module)
    except ImportError:
        pass
start = time.perf_counter()
if store == "pystore":
    import pystore
    db = pystore.open(folder, read_only=True, threads=threads)
    rows = db.sql(text).to_arrow()
else:
    import duckdb
    db = duckdb.connect(folder + "/data.duckdb", read_only=True, config={"threads": threads})
    rows = db.sql(text).to_arrow_table()
seconds = time.perf_counter() - start
modules = list(sys.modules)
json.dump({"seconds": seconds, "rows": str(rows.to_pylist()), "modules": modules}, sys.stdout)
"""


def _run(store: str, folder: Path, threads: int, text: str, modules: list[str]) -> Any:
    arguments = json.dumps([store, str(folder), threads, text, modules])
    command = [sys.executable, "-c", _PROGRAM]
    done = subprocess.run(command, input=arguments, stdout=subprocess.PIPE, text=True, check=True)
    return json.loads(done.stdout)


@workload("first-query", "Open and first query in a new process, imports aside", Goal(2, "duckdb"))
def first_query(setup: Setup) -> Iterator[Figures]:
    rows, random = setup.rows(USUAL_ROWS), Random(0)
    folders = {name: setup.loaded(name, orders(rows)) for name in setup.contenders(["duckdb"])}
    queries: dict[str, Callable[[], str]] = {
        "one row": lambda: f"SELECT * FROM orders WHERE id = {random.randrange(rows)}",
        "filtered sum": lambda: (
            f"SELECT count(*) AS n, sum(quantity) AS total FROM orders "
            f"WHERE city = '{random.choice(CITIES)}'"
        ),
    }
    for case, draw in queries.items():
        modules = {
            name: _run(name, folder, setup.threads, draw(), [])["modules"]
            for name, folder in folders.items()
        }
        seconds: dict[str, list[float]] = {name: [] for name in folders}
        for _ in range(ROUNDS):
            text, answers = draw(), set()
            for name, folder in folders.items():
                outcome = _run(name, folder, setup.threads, text, modules[name])
                seconds[name].append(outcome["seconds"])
                answers.add(outcome["rows"])
            assert len(answers) == 1, answers
        yield Figures(case, {name: statistics.median(taken) for name, taken in seconds.items()})
