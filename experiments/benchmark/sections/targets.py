"""Episodes and live steps, each beside a plain baseline or a peer."""

import importlib.util
import statistics
from collections.abc import Iterator
from typing import Any

from harness import Bench

from sections.layout import NONE, megabytes, micros, paragraphs, table, verdict
from sections.turns import Row, Side, cost, in_turn, lead, ratio, side, versions

METHOD = (
    "Each figure is the best of several fresh processes, which take turns with those of the "
    "baseline. NumPy is the plain float64 loop in `jobs/plain.py`, and `vmap` and `scan` are the "
    "plain JAX in `jobs/obvious.py`. Episodes are timed on one core, at 100 trials × 20,000."
)
HEADER = ["work", "now", "baseline", "ratio", "target"]


def report(bench: Bench) -> str:
    groups = (_published, _defaults, _large, _cores, _live)
    return paragraphs(METHOD, table(HEADER, [row for group in groups for row in group(bench)]))


def _published(bench: Bench) -> Iterator[Row]:
    for env, target in [("linear", 90), ("tabular", 200)]:
        sides = {"now": _episode(bench, env), "NumPy": _numpy(bench, env)}
        if bench.yardstick:
            loop = {"path": str(bench.yardstick), "loop": env, "episodes": bench.size(5000, 100)}
            sides["yardstick"] = side(bench, "plain.yardstick", "episode", **loop)
        sizes = {"env": env, "trials": bench.size(100, 2), "n_online": bench.size(2000, 10)}
        sides["`vmap` and `scan`"] = side(bench, "obvious.timed", "episode", **sizes)
        now, *others, obvious = zip(sides, in_turn(bench, *sides.values()), strict=True)
        for other in others:
            yield ratio(bench, f"the paper's oracle, {env}", dict([now, other]), micros, target)
        yield ratio(bench, f"the paper's oracle, {env}", dict([now, obvious]), micros)
    sides = {"now": _episode(bench, "linear_mdp"), "NumPy": _numpy(bench, "linear_mdp")}
    yield lead(bench, "LSVI-UCB", sides, micros, 20)
    sizes = {"trials": 2, "n_online": bench.size(20_000, 100), "oracle": "paper"}
    sides = versions(bench, "simulator.steady", "episode", env="mountain-car", **sizes)
    yield lead(bench, "Mountain Car", sides, micros, 1)


def _defaults(bench: Bench) -> Iterator[Row]:
    linear = {"default LinUCB": "default", "Thompson sampling": "posterior"}
    for env, base, name, others, most in [
        ("linear", "paper", "the paper's LinUCB", linear, 1.6),
        ("tabular", "default", "default UCBVI", {"tabular posterior sampling": "posterior"}, 8),
    ]:
        floor, *seconds = in_turn(
            bench, *(_episode(bench, env, x) for x in [base, *others.values()])
        )
        for work, own in zip(others, seconds, strict=True):
            yield cost(bench, work, own, name, floor, most)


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

        yield lead(bench, work, {"now": own, "NumPy": _numpy(bench, env, shape)}, micros, target)
    peak = statistics.median(peaks)
    yield ["its peak memory", megabytes(peak), NONE, NONE, verdict(bench, "< 1 GB", peak < 1e9)]


def _cores(bench: Bench) -> Iterator[Row]:
    for env in ("linear", "tabular"):
        sides = {"now": _episode(bench, env, cores=2), "one core": _episode(bench, env)}
        yield lead(bench, f"two cores, {env}", sides, micros, 1.8)


def _live(bench: Bench) -> Iterator[Row]:
    steps, names = bench.size(400, 10), {"fixed": "LinUCB(beta=1)", "default": "LinUCB()"}
    sizes = {"rows": 1000, "steps": steps}
    sides = [side(bench, "learners.hybrid_jax", "step", oracle=each, **sizes) for each in names]
    if has_peer := importlib.util.find_spec("vowpalwabbit"):
        sides.append(side(bench, "learners.vowpal_wabbit", "step", steps=steps))
    seconds = in_turn(bench, *sides)
    for name, own in zip(names.values(), seconds, strict=False):
        work = f"live step, `{name}`"
        if has_peer:
            yield cost(bench, work, own, "Vowpal Wabbit", seconds[-1], 1.5)
        else:
            yield [work, micros(own), "`vowpalwabbit` is not installed"]


def _episode(bench: Bench, env: str, oracle: str = "paper", cores: int = 1) -> Side:
    sizes = {"trials": bench.size(100, 2), "n_online": bench.size(20_000, 100)}
    return side(bench, "simulator.steady", "episode", env=env, oracle=oracle, cores=cores, **sizes)


def _numpy(bench: Bench, env: str, shape: tuple[int, ...] | None = None) -> Side:
    stretch = {"seconds": bench.size(50, 1) / 100, "offline": False}
    return side(bench, "plain.loop", "episode", env=env, shape=shape, **stretch)
