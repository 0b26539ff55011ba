"""Other libraries, each on the model that it supports."""

from harness import Bench, Failed

from sections.layout import NONE, duration, megabytes, micros, paragraphs, table, times
from sections.speed import simulate

#: Each environment's peer, with its job and the episodes in one timing.
PEERS = {
    "disjoint": ("mabwiser", "others.mabwiser", 500),
    "linear": ("coba", "others.coba", 300),
    "tabular": ("rlberry-scool", "others.rlberry", 2000),
}

METHOD = (
    "One core, no log, the best of five timings. The disjoint bandit has 943 contexts, 20 arms "
    "and d = 3; the others are the paper's. The work differs: a peer plays one trial in float64 "
    "by its own calls and computes no gap, while `hj.run` plays 100 trials × 20,000 episodes in "
    "float32, with regret, and the gap at checkpoints. The peers' bonuses have no cap. rlberry's "
    "agent estimates rewards and has a bonus of its own, and its MDP repeats the first stage."
)


def report(bench: Bench) -> str:
    rows = []
    for env, (peer, job, episodes) in PEERS.items():
        own = simulate(bench, env)
        cost = [duration(own["compile"]), micros(own["episode"]), megabytes(own["peak_bytes"])]
        rows.append([env, "hybrid_jax", *cost])
        try:
            other = bench.measure(job, peer=peer, episodes=bench.size(episodes, 20))
        except Failed as error:
            rows.append([env, f"{peer}: unavailable ({error})"])
            continue
        cost = [NONE, micros(other["episode"]), megabytes(other["peak_bytes"])]
        gain = times(other["episode"] / own["episode"])
        rows.append([env, f"{peer} {other['version']}", *cost, gain])
    header = ["environment", "library", "compile", "an episode", "peak memory", "hybrid_jax's lead"]
    return paragraphs(METHOD, table(header, rows))
