"""Nine methods on 20 instances, as a figure one column wide and a table.

python experiments/nine_methods.py --out results
"""

import argparse
from pathlib import Path

import hybrid_jax as hj

UCB = hj.LinUCB(beta=1.0)
METHODS = {
    "LinUCB": UCB,
    "batched": hj.Batched(UCB, size=50),
    "delayed": hj.Delayed(UCB, episodes=200),
    "Thompson": hj.PosteriorSampling(),
    "greedy": hj.HybridQ(),
    "ε-greedy": hj.EpsilonGreedy(UCB),
    "explore, commit": hj.ExploreThenCommit(UCB),
    "offline only": hj.OfflineOnly(UCB),
    "uniform": hj.Uniform(),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--out", type=Path, default=Path("results"))
    parser.add_argument("--quick", action="store_true", help="three methods and two instances")
    arguments = parser.parse_args()
    n_methods, n_instances = (3, 2) if arguments.quick else (len(METHODS), 20)

    instances = [hj.LinearBandit.random(10, 20, 5, seed=seed) for seed in range(n_instances)]
    methods = dict(list(METHODS.items())[:n_methods])
    result = hj.run(instances, methods, n_offline=20, n_online=2000, trials=4)
    print(hj.compare(result, "regret", against="LinUCB").to_markdown())
    arguments.out.mkdir(parents=True, exist_ok=True)
    figure = hj.plot(result, metric="regret", xscale="log", yscale="log", width="column")
    figure.savefig(arguments.out / "nine-methods.png", dpi=200)


if __name__ == "__main__":
    main()
