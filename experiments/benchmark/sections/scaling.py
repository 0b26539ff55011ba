"""Away from the paper's sizes."""

from typing import NamedTuple

from harness import Bench

from sections.layout import duration, megabytes, micros, paragraphs, table, times, verdict

MAX_COMPILE_SECONDS, MAX_TENFOLD, MAX_GROWTH = 20, 12, 0.1


class Case(NamedTuple):
    """A run, and the size that is cut to a tenth for comparison."""

    name: str
    env: str
    grown: str
    sizes: dict[str, int]
    shape: tuple[int, int, int] | None = None


def cases(bench: Bench) -> list[Case]:
    size = bench.size
    wide = (20, size(1000, 30), size(100, 20))
    deep = (size(50, 8), size(500, 20), 4)
    listed = [
        Case("d = 100, 1,000 arms", "linear", "n_online", {"n_online": size(5000, 50)}, wide),
        Case("500 states, H = 50", "tabular", "n_online", {"n_online": size(100, 50)}, deep),
    ]
    for name, grown, sizes in [
        ("1 trial", "n_online", {"n_online": size(200_000, 100)}),
        ("10,000 trials", "trials", {"trials": size(10_000, 20), "n_online": size(1000, 10)}),
        ("N0 = 10⁷", "n_offline", {"n_offline": size(10**7, 1000), "n_online": 0}),
        ("N1 = 10⁶", "n_online", {"trials": 4, "n_online": size(10**6, 100)}),
    ]:
        listed += [Case(f"{name}, {env}", env, grown, sizes) for env in ("linear", "tabular")]
    return listed[:: size(1, 7)]


METHOD = (
    "One core and the paper's oracles, with the gap at the end alone. Runs have one trial, but "
    "N1 = 10⁶ has 4; the 10,000 trials have 1,000 episodes; the 500 states have 4 actions. Each "
    "process first runs a tenth of the work, and growth is the rise in its peak memory after that, "
    "less the result's. NumPy is a plain float64 loop over one trial of the same model; for N0 it "
    "only draws the log and adds it up. The targets: no slower than NumPy, at most "
    f"{MAX_COMPILE_SECONDS} s to compile, ten times the work in at most {MAX_TENFOLD} times the "
    f"time, and growth within {MAX_GROWTH:.0%} of the peak."
)


def report(bench: Bench) -> str:
    header = ["case", "compile", "an episode", "NumPy", "10× the work", "peak memory", "growth"]
    return paragraphs(METHOD, table([*header, "targets"], [_row(bench, c) for c in cases(bench)]))


def _row(bench: Bench, case: Case) -> list[str]:
    model = {"env": case.env, "shape": case.shape}
    own = bench.measure("simulator.tenfold", grown=case.grown, **model, **case.sizes)
    offline = case.grown == "n_offline"
    plain = bench.measure("plain.loop", offline=offline, seconds=bench.size(50, 1) / 100, **model)
    checks = {
        "speed": own["episode"] <= plain["episode"],
        "compile": own["compile"] <= MAX_COMPILE_SECONDS,
        "10×": own["tenfold"] <= MAX_TENFOLD,
        "growth": own["growth_bytes"] <= MAX_GROWTH * own["peak_bytes"],
    }
    missed = [name for name, met in checks.items() if not met]
    return [
        case.name,
        duration(own["compile"]),
        micros(own["episode"]),
        micros(plain["episode"]),
        times(own["tenfold"]),
        megabytes(own["peak_bytes"]),
        megabytes(own["growth_bytes"]),
        verdict(bench, "all" if bench.quick or not missed else ", ".join(missed), not missed),
    ]
