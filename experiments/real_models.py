"""The regret and the speed of the kernel and logistic oracles, and of a learned trust in the log.

python experiments/real_models.py --out results
"""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import hybrid_jax as hj

SEED = 1  # the oracles' constants were chosen on seed 0
#: A case's name, its environment, its oracles and the other arguments of `run`.
Case = tuple[str, hj.Environment, list[hj.Oracle], dict[str, Any]]


def cases() -> Iterator[Case]:
    env, axes = hj.LinearBandit.paper(), np.eye(10)
    plain = [hj.LinUCB(beta=2), hj.LinUCB()]
    learning = [oracle.replace(max_bias="learn") for oracle in plain]
    kernel = hj.KernelUCB(landmarks=32, max_bias="learn")
    sampling = hj.PosteriorSampling(hj.LinUCB(max_bias="learn", select_features=True), spread=0.5)
    learning.append(sampling)  # a live learner's default
    yield "no log", env, [*plain, sampling], {"trials": 100}
    yield "no log, kernel", env, [kernel], {"trials": 25}
    for name, theta in [
        ("sound", axes[0]),
        ("sideways", axes[0] + 0.8 * axes[1]),
        ("zero", 0 * axes[0]),
        ("opposite", -axes[0]),
    ]:
        log = {"log_env": env.replace(theta=theta), "n_offline": 8000, "trials": 100}
        yield f"{name} log", env, plain + learning, log
        yield f"{name} log, kernel", env, [kernel], log | {"trials": 25}
    for spread in (1, 1.5, 2):
        clicks = hj.LogisticBandit.random(500, 5, 4, spread=spread, seed=SEED)
        sizes = {"n_online": 20_000, "n_offline": [0, 10_000], "trials": 50}
        yield f"clicks, spread {spread}", clicks, [hj.LinUCB(), hj.LogisticUCB()], sizes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--out", type=Path, default=Path("results"))
    parser.add_argument("--quick", action="store_true", help="the first case, briefly")
    arguments = parser.parse_args()
    rows = []
    for name, env, oracles, options in [next(cases())] if arguments.quick else cases():
        options = {"n_online": 100 if arguments.quick else 5000, "seed": SEED} | options
        for oracle in oracles:
            hj.run(env, oracle, **options | {"checkpoints": [1]})  # compiles
            began = time.process_time()
            result = hj.run(env, oracle, checkpoints=[options["n_online"]], **options)
            regret = result["regret"].squeeze(["oracle", "behavior", "episode"])
            micros = 1e6 * (time.process_time() - began) / (regret.size * options["n_online"])
            for own in regret:
                error = float(own.std(ddof=1)) / own.size**0.5
                rows.append((name, oracle, int(own["n_offline"]), float(own.mean()), error, micros))
                print("{:22}{!s:42}{:7} {:8.1f} ± {:<5.1f}{:8.1f} µs".format(*rows[-1]), flush=True)
    columns = ["case", "oracle", "n_offline", "regret", "standard error", "CPU µs an episode"]
    arguments.out.mkdir(parents=True, exist_ok=True)
    pd.DataFrame(rows, columns=columns).to_csv(arguments.out / "real-models.csv", index=False)


if __name__ == "__main__":
    main()
