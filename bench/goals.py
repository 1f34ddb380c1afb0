"""Turns measurements into ratios, and ratios into verdicts."""

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bench.measure import Measurement
from bench.stores import FILE_PEERS, PEERS
from bench.workload import Goal, Workload

_NEAR_FLOOR = 1.3
_GROUP_NAMES: dict[tuple[str, ...], str] = {
    PEERS: "the best peer",
    FILE_PEERS: "the best peer that reads files",
}


@dataclass(frozen=True)
class Verdict:
    subject: str
    goal: str
    measured: str
    met: bool | None  # None if no rival ran


def verdicts(workload: Workload, measurements: Sequence[Measurement]) -> Iterator[Verdict]:
    timed = [measurement for measurement in measurements if measurement.unit == "s"]
    for goal in workload.goals:
        yield _judge(f"{workload.name}, {goal.across}", goal, timed)
    for measurement in measurements:
        for goal in measurement.goals:
            yield _judge(f"{workload.name}: {measurement.name}", goal, [measurement])


def _judge(subject: str, goal: Goal, measurements: Sequence[Measurement]) -> Verdict:
    rivals = _GROUP_NAMES.get(tuple(goal.rivals), " and ".join(goal.rivals))
    if goal.times >= 1:
        wording = f"{goal.times:g}x {rivals}"
    else:
        wording = f"within {1 / goal.times:.3g}x of {rivals}"
    ratios = {rival: _ratio(goal, rival, measurements) for rival in goal.rivals}
    if not any(ratios.values()):
        return Verdict(subject, wording, "no rival ran", None)
    ratio, against = min(filter(None, ratios.values()))
    measured = f"{ratio:.2f}x {against}" if goal.times >= 1 else f"{1 / ratio:.2f}x of {against}"
    met = ratio >= goal.times
    if not met and goal.floor and (floor := _ratio(goal, goal.floor, measurements)):
        measured += f"; {1 / floor[0]:.2f}x of {floor[1]}"
        met = 1 / floor[0] <= _NEAR_FLOOR
    if absent := [rival for rival, found in ratios.items() if found is None]:
        measured += f"; without {', '.join(absent)}"
    return Verdict(subject, wording, measured, met)


def _ratio(goal: Goal, rival: str, measurements: Sequence[Measurement]) -> tuple[float, str] | None:
    """The rival's figure over the subject's, on the cases that the rival could run."""
    pairs = {
        each.name: (each.values[rival], each.values[goal.subject or next(iter(each.values))])
        for each in measurements
        if rival in each.values
    }
    if not pairs:
        return None
    ratios = {name: theirs / ours for name, (theirs, ours) in pairs.items()}
    if goal.across == "each":
        worst = min(ratios, key=ratios.__getitem__)
        return ratios[worst], f"{rival} ({worst})" if len(measurements) > 1 else rival
    if len(pairs) < len(measurements):
        rival += f" ({len(pairs)} of {len(measurements)} cases)"
    if goal.across == "geomean":
        return statistics.geometric_mean(ratios.values()), rival
    theirs, ours = map(sum, zip(*pairs.values(), strict=True))
    return theirs / ours, rival
