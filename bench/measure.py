"""Times a case: contenders take turns on fresh inputs, and every answer is checked."""

import statistics
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from random import Random

import psutil

from bench.stores import PEERS
from bench.workload import Case, Figures, Goal


@dataclass
class Measurement:
    name: str
    values: dict[str, float]  # for each contender, the subject first
    unit: str
    goals: Sequence[Goal]
    peak_memory: dict[str, int] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)  # why a peer has no value


def measure(case: Case | Figures, seed: int, rounds: int | None = None) -> Measurement:
    if isinstance(case, Figures):
        return Measurement(case.name, dict(case.values), case.unit, case.goals)
    result = Measurement(case.name, {}, "s", case.goals)
    random = Random(f"{seed} {case.name}")
    times: dict[str, list[float]] = {name: [] for name in case.runs}
    for number in range(case.warm_up + (rounds or case.rounds)):
        inputs = [case.draw(random) for _ in range(case.repeat)]
        answers = {}
        # Rotating the order spreads the cost of following one contender over all the others.
        names = list(times)
        for name in names[number % len(names) :] + names[: number % len(names)]:
            watch = _watch_memory(result, name) if number == 0 else nullcontext()
            with _excuse_peer(result, name, "cannot run"), watch:
                seconds, answers[name] = _run(case, name, inputs)
                if number >= case.warm_up:
                    times[name] += seconds
        _check(case, answers, result)
        times = {name: taken for name, taken in times.items() if name not in result.failures}
    result.values = {name: statistics.median(taken) for name, taken in times.items()}
    return result


def prepared(case: Case, name: str, drawn: object) -> object:
    return case.prepare[name](drawn) if name in case.prepare else drawn


def _run(case: Case, name: str, inputs: list[object]) -> tuple[list[float], list[object]]:
    seconds, answers = [], []
    run = case.runs[name]
    for drawn in inputs:
        argument = prepared(case, name, drawn)
        start = time.perf_counter()
        answer = run(argument)
        seconds.append(time.perf_counter() - start)
        answers.append(answer if case.check else None)
    return seconds, answers


def _check(case: Case, answers: dict[str, list[object]], result: Measurement) -> None:
    if case.check is None:
        return
    oracle = "duckdb" if "duckdb" in answers else next(iter(case.runs))
    for name in answers.keys() - {oracle}:
        with _excuse_peer(result, name, f"disagrees with {oracle}"):
            for got, expected in zip(answers[name], answers[oracle], strict=True):
                case.check(got, expected)


@contextmanager
def _excuse_peer(result: Measurement, name: str, verdict: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # Without DuckDB's answer, ours would go unchecked.
        if name not in PEERS or name == "duckdb":
            error.add_note(f"{result.name}: {name} {verdict}")
            raise
        result.failures[name] = f"{verdict}: {str(error).strip().splitlines()[0]:.120}"


def anonymous_memory() -> int:
    """Resident bytes that no file backs. Systems other than Linux give all resident bytes."""
    memory = psutil.Process().memory_info()
    return int(memory.rss - getattr(memory, "shared", 0))


@contextmanager
def _watch_memory(result: Measurement, name: str) -> Iterator[None]:
    """Records how far anonymous memory rises. Only the first round pays for the sampling."""
    samples = [anonymous_memory()]
    done = threading.Event()

    def sample() -> None:
        while not done.wait(0.005):
            samples.append(anonymous_memory())

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        yield
    finally:
        done.set()
        sampler.join()
    result.peak_memory[name] = max(*samples, anonymous_memory()) - samples[0]
