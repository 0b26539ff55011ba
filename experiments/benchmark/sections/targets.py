"""Where people wait, each beside its baseline. The two sides of a ratio take turns."""

import importlib.util
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import Any

from harness import Bench, run

from sections.layout import NONE, duration, megabytes, micros, paragraphs, table, times, verdict

Row = list[str]
Side = Callable[[], float]

METHOD = (
    "Each figure is the best of three fresh processes, which take turns with those of the "
    "baseline, but `reproduce` is timed once. NumPy is the plain float64 loop in `jobs/plain.py`. "
    "A first run has 100 trials, a log of 1,000 and 1,000 episodes, on two cores, and includes "
    "what it imports. Episodes are timed on one core, at 100 trials × 20,000."
)
HEADER = ["work", "now", "baseline", "ratio", "target"]


def report(bench: Bench) -> str:
    groups = (_start, _reproduce, _published, _defaults, _large, _cores, _live)
    return paragraphs(METHOD, table(HEADER, [row for group in groups for row in group(bench)]))


def _start(bench: Bench) -> Iterator[Row]:
    for env in ("linear", "tabular"):
        call = {"env": env, "size": bench.size(1000, 10), "cores": 2}
        sides = _versions(bench, "start.first_run", "first", vary=False, **call)
        yield _lead(bench, f"first `run`, {env}", sides, duration, 1)

        with tempfile.TemporaryDirectory() as folder:
            kept = {"JAX_ENABLE_COMPILATION_CACHE": "true", "HYBRID_JAX_CACHE": folder}
            cold = bench.measure_again("start.first_run", variables=kept, vary=True, **call)
            again = _from_launch(bench, "start.first_run", variables=kept, vary=False, **call)
            warm, floor = _in_turn(bench, again, _from_launch(bench, "start.trivial", cores=2))
        yield [
            "the same again, from the launch of a new process",
            duration(warm),
            f"imports and a trivial `jit`: {duration(floor)}",
            f"+{duration(warm - floor)}",
            verdict(bench, "≤ +1 s", warm - floor <= 1),
        ]
        count = cold["compiles"]
        work = "compilations for 6 other sizes, with another β"
        yield [work, str(count), NONE, NONE, verdict(bench, "0", not count)]


def _reproduce(bench: Bench) -> Iterator[Row]:
    def side(arguments: list[Any], variables: dict[str, str]) -> float:
        with tempfile.TemporaryDirectory() as out:
            command = [sys.executable, "-m", "hybrid_jax", *arguments, "--out", out]
            return run([*command, *["--quick"] * bench.quick], 2, variables)[1]["seconds"]

    commands = {"`reproduce`": ["reproduce"]}
    if bench.ratings:
        names = ["linear", "tabular", "movielens", "mountain-car", "lower-bound"]
        commands["all of the paper"] = ["reproduce", *names, "--ratings", bench.ratings]
    for work, arguments in commands.items():
        print(f"measuring {work}", file=sys.stderr)
        seconds = {name: side(arguments, own) for name, own in bench.versions().items()}
        yield _ratio(bench, work, seconds, duration, 1)


def _published(bench: Bench) -> Iterator[Row]:
    for env, target in [("linear", 90), ("tabular", 200)]:
        sides = {"now": _episode(bench, env), "NumPy": _numpy(bench, env)}
        if bench.yardstick:
            loop = {"path": str(bench.yardstick), "loop": env, "episodes": bench.size(5000, 100)}
            sides["yardstick"] = _side(bench, "plain.yardstick", "episode", **loop)
        now, *others = zip(sides, _in_turn(bench, *sides.values()), strict=True)
        for other in others:
            yield _ratio(bench, f"the paper's oracle, {env}", dict([now, other]), micros, target)
    sides = {"now": _episode(bench, "linear_mdp"), "NumPy": _numpy(bench, "linear_mdp")}
    yield _lead(bench, "LSVI-UCB", sides, micros, 20)
    sizes = {"trials": 2, "n_online": bench.size(20_000, 100), "oracle": "paper"}
    sides = _versions(bench, "simulator.steady", "episode", env="mountain-car", **sizes)
    yield _lead(bench, "Mountain Car", sides, micros, 1)


def _defaults(bench: Bench) -> Iterator[Row]:
    linear = {"default LinUCB": "default", "Thompson sampling": "posterior"}
    for env, base, name, others, most in [
        ("linear", "paper", "the paper's LinUCB", linear, 1.6),
        ("tabular", "default", "default UCBVI", {"tabular posterior sampling": "posterior"}, 8),
    ]:
        floor, *seconds = _in_turn(
            bench, *(_episode(bench, env, x) for x in [base, *others.values()])
        )
        for work, own in zip(others, seconds, strict=True):
            yield _cost(bench, work, own, name, floor, most)


def _large(bench: Bench) -> Iterator[Row]:
    size = bench.size
    for work, env, shape, episodes, target in [
        ("d = 100, 1,000 arms", "linear", (20, size(1000, 30), size(100, 20)), 3000, 5),
        ("500 states, H = 50", "tabular", (size(50, 8), size(500, 20), 4), 300, 4),
    ]:
        model, peaks = {"env": env, "shape": shape, "n_online": size(episodes, 20)}, []

        def own(model: dict[str, Any] = model, peaks: list[float] = peaks) -> float:
            figures = bench.measure_again("simulator.one_trial", **model)
            peaks.append(figures["peak_bytes"])
            return figures["episode"]

        yield _lead(bench, work, {"now": own, "NumPy": _numpy(bench, env, shape)}, micros, target)
    peak = statistics.median(peaks)
    yield ["its peak memory", megabytes(peak), NONE, NONE, verdict(bench, "< 1 GB", peak < 1e9)]


def _cores(bench: Bench) -> Iterator[Row]:
    for env in ("linear", "tabular"):
        sides = {"now": _episode(bench, env, cores=2), "one core": _episode(bench, env)}
        yield _lead(bench, f"two cores, {env}", sides, micros, 1.8)


def _live(bench: Bench) -> Iterator[Row]:
    steps, names = bench.size(400, 10), {"fixed": "LinUCB(beta=1)", "default": "LinUCB()"}
    sizes = {"rows": 1000, "steps": steps}
    sides = [_side(bench, "learners.hybrid_jax", "step", oracle=each, **sizes) for each in names]
    if has_peer := importlib.util.find_spec("vowpalwabbit"):
        sides.append(_side(bench, "learners.vowpal_wabbit", "step", steps=steps))
    seconds = _in_turn(bench, *sides)
    for name, own in zip(names.values(), seconds, strict=False):
        work = f"live step, `{name}`"
        if has_peer:
            yield _cost(bench, work, own, "Vowpal Wabbit", seconds[-1], 1.5)
        else:
            yield [work, micros(own), "`vowpalwabbit` is not installed"]


def _side(bench: Bench, job: str, figure: str, **arguments: Any) -> Side:
    return lambda: bench.measure_again(job, **arguments)[figure]


def _versions(bench: Bench, job: str, figure: str, **arguments: Any) -> dict[str, Side]:
    versions = bench.versions().items()
    return {name: _side(bench, job, figure, variables=own, **arguments) for name, own in versions}


def _episode(bench: Bench, env: str, oracle: str = "paper", cores: int = 1) -> Side:
    sizes = {"trials": bench.size(100, 2), "n_online": bench.size(20_000, 100)}
    return _side(bench, "simulator.steady", "episode", env=env, oracle=oracle, cores=cores, **sizes)


def _numpy(bench: Bench, env: str, shape: tuple[int, ...] | None = None) -> Side:
    stretch = {"seconds": bench.size(50, 1) / 100, "offline": False}
    return _side(bench, "plain.loop", "episode", env=env, shape=shape, **stretch)


def _from_launch(bench: Bench, job: str, **arguments: Any) -> Side:
    return lambda: -time.time() + bench.measure_again(job, **arguments)["done"]


def _in_turn(bench: Bench, *sides: Side) -> list[float]:
    rounds = [[side() for side in sides] for _ in range(bench.size(3, 1))]
    return [min(timings) for timings in zip(*rounds, strict=True)]


def _lead(bench: Bench, work: str, sides: dict[str, Side], show: Callable, target: float) -> Row:
    seconds = dict(zip(sides, _in_turn(bench, *sides.values()), strict=True))
    return _ratio(bench, work, seconds, show, target)


def _ratio(
    bench: Bench, work: str, seconds: dict[str, float], show: Callable, target: float
) -> Row:
    (_, now), *baseline = seconds.items()
    for name, other in baseline:
        judged = verdict(bench, f"≥ {times(target)}", other / now >= target)
        return [work, show(now), f"{name}: {show(other)}", f"{times(other / now)} as fast", judged]
    return [work, show(now)]


def _cost(bench: Bench, work: str, own: float, name: str, floor: float, most: float) -> Row:
    judged = verdict(bench, f"≤ {times(most)}", own <= most * floor)
    return [work, micros(own), f"{name}: {micros(floor)}", f"{times(own / floor)} the time", judged]
