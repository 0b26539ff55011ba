"""The two sides of a ratio, measured in turn, as a row of a table."""

from collections.abc import Callable
from typing import Any

from harness import Bench

from sections.layout import micros, times, verdict

Row = list[str]
Side = Callable[[], float]


def side(bench: Bench, job: str, figure: str, **arguments: Any) -> Side:
    return lambda: bench.measure_again(job, **arguments)[figure]


def versions(bench: Bench, job: str, figure: str, **arguments: Any) -> dict[str, Side]:
    each = bench.versions().items()
    return {name: side(bench, job, figure, variables=own, **arguments) for name, own in each}


def in_turn(bench: Bench, *sides: Side) -> list[float]:
    rounds = [[own() for own in sides] for _ in range(bench.size(bench.rounds, 1))]
    return [min(timings) for timings in zip(*rounds, strict=True)]


def lead(bench: Bench, work: str, sides: dict[str, Side], show: Callable, target: float = 0) -> Row:
    seconds = dict(zip(sides, in_turn(bench, *sides.values()), strict=True))
    return ratio(bench, work, seconds, show, target)


def ratio(bench: Bench, work: str, seconds: dict, show: Callable, target: float = 0) -> Row:
    (_, now), *baseline = seconds.items()
    for name, other in baseline:
        judged = [verdict(bench, f"≥ {times(target)}", other / now >= target)] * bool(target)
        return [work, show(now), f"{name}: {show(other)}", f"{times(other / now)} as fast", *judged]
    return [work, show(now)]


def cost(bench: Bench, work: str, own: float, name: str, floor: float, most: float) -> Row:
    judged = verdict(bench, f"≤ {times(most)}", own <= most * floor)
    return [work, micros(own), f"{name}: {micros(floor)}", f"{times(own / floor)} the time", judged]
