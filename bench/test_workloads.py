"""The same workloads under pytest-benchmark, without peers, to catch regressions."""

import copy
from random import Random
from typing import Any

import pytest

from bench.measure import measure, prepared
from bench.setup import Setup
from bench.stores import PEERS
from bench.workload import Case, all_workloads

WORKLOADS = all_workloads()


def _record(benchmark: Any, case: Case, contender: str) -> None:
    random = Random(case.name)

    def arguments() -> tuple[tuple[object], dict[str, object]]:
        return (prepared(case, contender, case.draw(random)),), {}

    # A fixture times one function, and a workload has many, so each gets a copy of it.
    fixture = copy.copy(benchmark)
    label = f" {case.name}, {contender}"
    fixture.name += label
    fixture.fullname += label
    fixture.pedantic(
        case.runs[contender],
        setup=arguments,
        rounds=case.rounds * case.repeat,
        warmup_rounds=int(case.warm_up),
    )


@pytest.mark.filterwarnings("ignore:Benchmark fixture was not used")  # its copies are
@pytest.mark.parametrize("name", WORKLOADS)
def test_workload(benchmark: Any, pytestconfig: pytest.Config, name: str) -> None:
    benchmark.group = name
    # DuckDB is there to check the answers. Tables are loaded afresh by the code under test.
    setup = Setup(pytestconfig.getoption("scale"), peers=["duckdb"], reload=True)
    cases = 0
    for case in WORKLOADS[name].cases(setup):
        cases += 1
        if isinstance(case, Case):
            measure(case, seed=0, rounds=1)
            for contender in case.runs.keys() - PEERS:
                _record(benchmark, case, contender)
    assert cases > 0
