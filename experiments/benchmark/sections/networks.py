"""`EnsembleQ` beside d3rlpy and rejax."""

from harness import Bench

from sections.layout import duration, micros, paragraphs, table, times, verdict

METHOD = (
    "Mountain Car, batches of 64, after compiling; CPU time on one core, and wall time on two. An "
    "update trains four networks of two normalised layers of 32. A trial is 20,000 steps and 5,000 "
    "updates of one network with two layers of 64."
)
TRIALS = 4


def report(bench: Bench) -> str:
    episodes = bench.size(100, 2)
    own = bench.measure("networks.update", updates=bench.size(10_000, 100))["update"]
    torch = bench.measure("networks.d3rlpy_update", peer="d3rlpy", updates=bench.size(300, 5))
    one, two = (
        bench.measure("networks.trial", cores=cores, episodes=episodes, trials=TRIALS)
        for cores in (1, 2)
    )
    rejax = bench.measure("networks.rejax_trial", peer="rejax", episodes=episodes)
    cases = [
        ("an update", micros, own, f"d3rlpy {torch['version']}", torch["update"], 50),
        ("a trial", duration, one["trial"], f"rejax {rejax['version']}", rejax["trial"], 1),
        ("a trial, two cores", duration, two["wall"], "rejax, one core", rejax["trial"], 1.8),
    ]
    rows = [
        [
            what,
            unit(ours),
            peer,
            unit(theirs),
            times(lead),
            verdict(bench, times(goal), lead >= goal),
        ]
        for what, unit, ours, peer, theirs, goal in cases
        for lead in [theirs / ours]
    ]
    return paragraphs(
        METHOD, table(["", "hybrid_jax", "beside", "its time", "lead", "target"], rows)
    )
