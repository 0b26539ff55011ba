"""Where people wait, beside another version of the package if one is given."""

import sys
import tempfile
import time
from collections.abc import Iterator
from typing import Any

from harness import Bench, run

from sections.layout import duration, micros, paragraphs, table, times
from sections.turns import Row, Side, in_turn, lead, ratio, versions

METHOD = (
    "Each figure is the best of several fresh processes, but `reproduce` is timed once. A first "
    "call has two cores, and includes what it imports. Episodes and live steps have one core."
)
NAMES = {"fixed": "LinUCB(beta=5)", "default": "LinUCB()", "kernel": "KernelUCB()"}


def report(bench: Bench) -> str:
    groups = (_first_runs, _reproduce, _logs, _episodes, _live)
    rows = [row for group in groups for row in group(bench)]
    return paragraphs(METHOD, table(["work", "now", "baseline", "ratio"], rows))


def _first_runs(bench: Bench) -> Iterator[Row]:
    call = {"size": bench.size(1000, 10), "cores": 2}
    for oracle, name in (NAMES | {"tabular": "UCBVI(beta=5)"}).items():
        sides = versions(bench, "start.first_run", "first", oracle=oracle, **call)
        yield lead(bench, f"first `run`, `{name}`", sides, duration)

    with tempfile.TemporaryDirectory() as folder:
        call["variables"] = {"JAX_ENABLE_COMPILATION_CACHE": "true", "HYBRID_JAX_CACHE": folder}
        cold = bench.measure_again("start.first_run", oracle="fixed", vary=True, **call)
        again = _from_launch(bench, "start.first_run", oracle="fixed", **call)
        warm, floor = in_turn(bench, again, _from_launch(bench, "start.trivial", cores=2))
    baseline = f"imports and a trivial `jit`: {duration(floor)}"
    yield ["the first again, from a new launch", duration(warm), baseline, times(warm / floor)]
    yield ["compilations for 6 other sizes, with another β", str(cold["compiles"])]


def _reproduce(bench: Bench) -> Iterator[Row]:
    def timed(arguments: list[Any], variables: dict[str, str]) -> float:
        with tempfile.TemporaryDirectory() as out:
            command = [sys.executable, "-m", "hybrid_jax", *arguments, "--out", out]
            return run([*command, *["--quick"] * bench.quick], 2, variables)[1]["seconds"]

    commands = {"`reproduce`": ["reproduce"]}
    if bench.ratings:
        names = ["linear", "tabular", "movielens", "mountain-car", "lower-bound"]
        commands["all of the paper"] = ["reproduce", *names, "--ratings", bench.ratings]
    for work, arguments in commands.items():
        print(f"measuring {work}", file=sys.stderr)
        seconds = {name: timed(arguments, own) for name, own in bench.versions().items()}
        yield ratio(bench, work, seconds, duration)


def _logs(bench: Bench) -> Iterator[Row]:
    call = {"n_online": 100 if bench.quick else None, "cores": 2}
    sides = versions(bench, "logs.first_audit", "first", kind="example", **call)
    yield lead(bench, "first `audit` of the example", sides, duration)
    for kind in ("clicks", "curves"):
        found = bench.measure_again("logs.first_audit", kind=kind, **call)
        yield [f"first `audit` of {kind}, with a {found['model']} model", duration(found["first"])]
    sides = versions(bench, "logs.folder", "read", files=bench.size(100, 2), cores=2)
    yield lead(bench, "reading a folder of 100 small files", sides, duration)


def _episodes(bench: Bench) -> Iterator[Row]:
    wide = (20, bench.size(1000, 30), bench.size(100, 20))
    for work, shape, oracle in [
        ("`LinUCB(beta=2)`, d = 100 and 1,000 arms", wide, "wide"),
        ("`KernelUCB()`, the paper's bandit", (), "kernel"),
    ]:
        sizes = {"env": "linear", "shape": shape, "n_online": bench.size(4000, 20)}
        sides = versions(bench, "simulator.one_trial", "episode", oracle=oracle, **sizes)
        yield lead(bench, f"an episode of {work}", sides, micros)
    for env in ("linear", "tabular"):
        sizes = {"env": env, "trials": bench.size(100, 2), "n_online": bench.size(20_000, 100)}
        sides = versions(bench, "simulator.steady", "episode", oracle="paper", **sizes)
        yield lead(bench, f"an episode of the paper's {env} experiment", sides, micros)


def _live(bench: Bench) -> Iterator[Row]:
    for oracle, name in {"default": "`LinUCB()`", "wrapper": "a wrapper around it"}.items():
        sizes = {"oracle": oracle, "rows": 1000, "steps": bench.size(400, 10)}
        sides = versions(bench, "learners.hybrid_jax", "step", **sizes)
        yield lead(bench, f"a live step of {name}", sides, micros)
        sides = versions(bench, "logs.new_level", "seconds_of_steps", oracle=oracle, cores=2)
        yield lead(bench, "its two steps after meeting a new level", sides, duration)


def _from_launch(bench: Bench, job: str, **arguments: Any) -> Side:
    return lambda: -time.time() + bench.measure_again(job, **arguments)["done"]
