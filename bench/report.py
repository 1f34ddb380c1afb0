"""Prints measurements and verdicts as Markdown tables, which read well in a terminal too."""

from collections.abc import Sequence

from bench.goals import Verdict
from bench.measure import Measurement
from bench.workload import Workload

_SCALES = {
    "s": [(1, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")],
    "B": [(1e9, "GB"), (1e6, "MB"), (1e3, "kB"), (1, "B")],
}


def quantity(value: float, unit: str) -> str:
    scales = _SCALES.get(unit, [(1, unit)])
    size, name = next((scale for scale in scales if value >= scale[0]), scales[-1])
    scaled = value / size
    return f"{scaled:,.0f} {name}" if scaled >= 100 else f"{scaled:.3g} {name}"


def _print_table(rows: Sequence[Sequence[str]], *, numeric: bool) -> None:
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    align = str.rjust if numeric else str.ljust
    for first, *rest in [rows[0], ["-" * width for width in widths], *rows[1:]]:
        cells = [first.ljust(widths[0]), *map(align, rest, widths[1:])]
        print(f"| {' | '.join(cells)} |")
    print(flush=True)


def print_measurements(
    workload: Workload, measurements: Sequence[Measurement], notes: Sequence[str]
) -> None:
    print(f"## {workload.name}: {workload.title}\n")
    names = list(dict.fromkeys(name for each in measurements for name in each.values))
    rows = [["", *names]]

    def add_row(label: str, values: dict[str, float], unit: str) -> None:
        cells = (quantity(values[name], unit) if name in values else "-" for name in names)
        rows.append([label, *cells])

    for each in measurements:
        add_row(each.name, each.values, each.unit)
    if any(goal.across == "total" for goal in workload.goals):
        timed = [each.values for each in measurements if each.unit == "s"]
        whole = [name for name in names if all(name in values for values in timed)]
        add_row("total", {name: sum(values[name] for values in timed) for name in whole}, "s")
    peaks: dict[str, float] = {}
    for each in measurements:
        peaks |= {name: max(peak, peaks.get(name, 0)) for name, peak in each.peak_memory.items()}
    if peaks:
        add_row("peak memory added", peaks, "B")
    _print_table(rows, numeric=True)
    failures = [
        f"{each.name}: {name} {reason}"
        for each in measurements
        for name, reason in each.failures.items()
    ]
    if remarks := [*dict.fromkeys(notes), *failures]:
        print("".join(f"- {remark}\n" for remark in remarks))


def print_verdicts(verdicts: Sequence[Verdict]) -> None:
    print("## Goals\n")
    outcomes = {True: "met", False: "MISSED", None: "-"}
    rows = [[each.subject, each.goal, each.measured, outcomes[each.met]] for each in verdicts]
    _print_table([["workload", "goal", "measured", "verdict"], *rows], numeric=False)
