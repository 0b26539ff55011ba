"""`EnsembleQ` beside d3rlpy and rejax."""

from harness import Bench, Failed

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
    one, two = (
        bench.measure("networks.trial", cores=cores, episodes=episodes, trials=TRIALS)
        for cores in (1, 2)
    )
    d3rlpy = "d3rlpy", "update", {"updates": bench.size(300, 5)}
    rejax = "rejax", "trial", {"episodes": episodes}
    rows = []
    for what, unit, ours, (peer, work, sizes), goal in [
        ("an update", micros, own, d3rlpy, 50),
        ("a trial", duration, one["trial"], rejax, 1),
        ("a trial, on two cores to their one", duration, two["wall"], rejax, 1.8),
    ]:
        rows.append([what, unit(ours)])
        try:
            theirs = bench.measure(f"networks.{peer}_{work}", peer=peer, **sizes)
        except Failed as error:
            rows[-1].append(f"{peer}: unavailable ({error})")
            continue
        lead, name = theirs[work] / ours, f"{peer} {theirs['version']}"
        target = verdict(bench, times(goal), lead >= goal)
        rows[-1] += [name, unit(theirs[work]), times(lead), target]
    return paragraphs(
        METHOD, table(["", "hybrid_jax", "beside", "its time", "lead", "target"], rows)
    )
