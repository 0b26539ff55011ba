"""`hj.Learner` beside MABWiser, and a large file."""

import tempfile
from pathlib import Path

from harness import Bench, Failed, Figures

from sections.layout import duration, megabytes, micros, paragraphs, table, times, verdict

LEARNERS = {"fixed": "LinUCB(beta=1)", "default": "LinUCB()", "posterior": "PosteriorSampling()"}
STEP_GAIN, MAX_DECISION, MAX_DIFFERENCE, MAX_FILE_BYTES = 10, 5, 1e-6, 2e9

METHOD = (
    "One core, 20 disjoint arms, 10 features, float64, ridge 1, in CPU time. A step is one `act` "
    "and one `update` of one row. A new batch is the slowest step among 40 batch sizes up to 256, "
    "each met for the first time. Nothing compiles. Only `LinUCB(beta=1)` does the same work as "
    "MABWiser; the others also estimate the noise."
)


def report(bench: Bench) -> str:
    sizes = {"rows": bench.size(10**6, 1000), "steps": bench.size(400, 10)}
    own = {
        name: bench.measure("learners.hybrid_jax", oracle=oracle, **sizes)
        for oracle, name in LEARNERS.items()
    }
    rows = [[f"hj.{name}", *_costs(figures)] for name, figures in own.items()]
    try:
        peer = bench.measure("learners.mabwiser", peer="mabwiser", **sizes)
    except Failed as error:
        comparison = f"MABWiser is unavailable ({error})."
    else:
        rows.append(["MABWiser's LinUCB", *_costs(peer)])
        comparison = _compare(bench, own, peer)
    header = ["learner", "a step", "a new batch", f"fitting {sizes['rows']:,} rows", "peak memory"]
    return paragraphs(
        METHOD, table(header, rows), comparison, _catalogue(bench), _large_file(bench)
    )


def _costs(figures: Figures) -> list[str]:
    steps = [micros(figures["step"]), micros(figures["new_batch"])]
    return [*steps, duration(figures["fit"]), megabytes(figures["peak_bytes"])]


def _compare(bench: Bench, own: dict[str, Figures], peer: Figures) -> str:
    def lead(figures: Figures, name: str, target: float) -> str:
        gain = peer[name] / figures[name]
        return f"{times(gain)} ({verdict(bench, f'≥ {times(target)}', gain >= target)})"

    targets = {"step": STEP_GAIN, "new_batch": 1, "fit": 1}
    rows = [[f"hj.{name}", *(lead(own[name], *each) for each in targets.items())] for name in own]
    pairs = zip(own[LEARNERS["fixed"]]["upper"], peer["upper"], strict=True)
    difference = max(abs(a - b) for a, b in pairs)
    return paragraphs(
        table(["lead over MABWiser", "a step", "a new batch", "fitting"], rows),
        f"On the same rows, the upper bounds differ by at most {difference:.1e} "
        f"({verdict(bench, f'≤ {MAX_DIFFERENCE:g}', difference <= MAX_DIFFERENCE)}).",
    )


def _catalogue(bench: Bench) -> str:
    steps = bench.size(200, 5)
    try:
        peer = bench.measure("catalogue.vowpal_wabbit", steps=steps)["step"]
    except Failed as error:
        return f"Vowpal Wabbit is unavailable ({error})."
    rows = []
    for name in ("LinUCB", "PosteriorSampling"):
        own = bench.measure("catalogue.hybrid_jax", oracle=name, steps=steps)["step"]
        judged = verdict(bench, f"≤ {times(MAX_DECISION)}", own / peer <= MAX_DECISION)
        rows.append([f"hj.{name}()", micros(own), micros(peer), times(own / peer), judged])
    return paragraphs(
        "One decision with its propensity, among 34 items with features, for a visitor with four "
        "categories. Those are the Open Bandit Dataset's sizes, and make 817 features.",
        table(["learner", "a decision", "Vowpal Wabbit", "ratio", "target"], rows),
    )


def _large_file(bench: Bench) -> str:
    n_rows = bench.size(10**7, 1000)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "log.csv"
        bench.measure("learners.write_file", cores=2, path=str(path), rows=n_rows)
        size, own = path.stat().st_size, bench.measure("learners.fit_file", cores=2, path=str(path))
    cost = [duration(own["read"]), duration(own["fit"]), megabytes(own["peak_bytes"])]
    judged = verdict(bench, f"< {megabytes(MAX_FILE_BYTES)}", own["peak_bytes"] < MAX_FILE_BYTES)
    return paragraphs(
        "A CSV file with 20 arms, 5 numbers and a category of 8, on two cores, in wall time.",
        table(
            ["rows", "file", "`read_log`", "`from_log`", "peak memory", "target"],
            [[f"{own['rows']:,}", megabytes(size), *cost, judged]],
        ),
    )
