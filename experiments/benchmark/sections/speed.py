"""What each oracle costs in `hj.run`."""

from harness import Bench, Figures

from sections.layout import duration, megabytes, micros, paragraphs, table

ORACLES = {"paper": "the paper's", "default": "default", "posterior": "posterior sampling"}
CASES = [
    *((env, oracle) for env in ("linear", "tabular") for oracle in ORACLES),
    ("disjoint", "paper"),
    ("mountain-car", "paper"),
]

METHOD = (
    "One core, float32, no log, 100 trials × 20,000 episodes (Mountain Car: 10 trials), with the "
    "gap at the default checkpoints. Compile time is the first call less the best of up to five "
    "more, which gives the time of one trial's episode."
)


def simulate(bench: Bench, env: str, oracle: str = "paper") -> Figures:
    trials = 10 if env == "mountain-car" else 100
    sizes = {"trials": bench.size(trials, 2), "n_online": bench.size(20_000, 100)}
    return bench.measure("simulator.steady", env=env, oracle=oracle, **sizes)


def report(bench: Bench) -> str:
    rows = []
    for env, oracle in CASES:
        own = simulate(bench, env, oracle)
        cost = [duration(own["compile"]), micros(own["episode"]), megabytes(own["peak_bytes"])]
        rows.append([env, ORACLES[oracle], *cost])
    header = ["environment", "oracle", "compile", "an episode", "peak memory"]
    return paragraphs(METHOD, table(header, rows))
