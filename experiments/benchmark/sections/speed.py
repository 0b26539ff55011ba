"""`hj.run` against the yardstick, and two cores against one."""

from harness import Bench, Figures, has_cores

from sections.layout import NONE, duration, megabytes, micros, paragraphs, table, times, verdict

#: Each environment's yardstick, and how many times as fast as it the paper's oracle should be.
TARGETS = {
    "linear": ("linear", 70),
    "tabular": ("tabular", 140),
    "mountain-car": ("tabular", 1 / 1.3),
}
ORACLES = {"paper": "the paper's", "default": "default", "posterior": "posterior sampling"}
TWO_CORES = 1.7

METHOD = (
    "One core, float32, no log, 100 trials × 20,000 episodes (Mountain Car: 10 trials). "
    "Compile time is the first call less the best of up to seven more, which gives the time of one "
    "trial's episode. The work differs: `hj.run` also computes the gap at its default checkpoints "
    "and builds the Dataset, while the yardstick plays one trial in float64 and sums only its "
    "regret. Mountain Car is held against the tabular yardstick."
)


def simulate(bench: Bench, env: str, oracle: str = "paper", cores: int = 1) -> Figures:
    trials = 10 if env == "mountain-car" else 100
    sizes = {"trials": bench.size(trials, 2), "n_online": bench.size(20_000, 100)}
    return bench.measure("simulator.steady", cores=cores, env=env, oracle=oracle, **sizes)


def report(bench: Bench) -> str:
    header = ["environment", "oracle", "compile", "an episode", "peak memory", "speed-up", "target"]
    rows = [row for env in TARGETS for row in _rows(bench, env)]
    return paragraphs(
        METHOD,
        "" if bench.yardstick else "There is no yardstick to compare with: pass `--yardstick`.",
        table(header, rows),
        _two_cores(bench) if has_cores(2) else "There is no second core to compare with.",
    )


def _rows(bench: Bench, env: str) -> list[list[str]]:
    rows, (loop, target), yardstick = [], TARGETS[env], None
    if bench.yardstick:
        settings = {"path": str(bench.yardstick), "episodes": bench.size(10_000, 100)}
        yardstick = bench.measure("plain.yardstick", loop=loop, **settings)
        if loop == env:
            rows.append([env, "NumPy yardstick", NONE, *_cost(yardstick)])
    for oracle in ORACLES if loop == env else ["paper"]:
        own = simulate(bench, env, oracle)
        rows.append([env, ORACLES[oracle], duration(own["compile"]), *_cost(own)])
        if yardstick:
            gain = yardstick["episode"] / own["episode"]
            rows[-1].append(times(gain))
            if oracle == "paper":
                rows[-1].append(verdict(bench, f"≥ {times(target)}", gain >= target))
    return rows


def _cost(figures: Figures) -> list[str]:
    return [micros(figures["episode"]), megabytes(figures["peak_bytes"])]


def _two_cores(bench: Bench) -> str:
    rows = []
    for env in TARGETS:
        one, two = (simulate(bench, env, cores=cores) for cores in (1, 2))
        gain = one["episode"] / two["episode"]
        judged = verdict(bench, f"≥ {times(TWO_CORES)}", gain >= TWO_CORES)
        rows.append([env, duration(two["compile"]), *_cost(two), times(gain), judged])
    return paragraphs(
        "The same calls on two cores, with no flag. JAX has already started, as in a notebook.",
        table(
            ["environment", "compile", "an episode", "peak memory", "over one core", "target"], rows
        ),
    )
