"""`EnsembleQ` at its default settings on each built-in task: the log alone, no log, and both.

python experiments/neural_tasks.py [--only NAME ...] [--trials N] [--quick] [--out DIR]
"""

import argparse
from pathlib import Path

import pandas as pd

import hybrid_jax as hj
from hybrid_jax.support.atomic import atomic_path

#: The environment, the log's ε and episodes, and the online episodes.
TASKS = {
    "mountain-car": (hj.ClassicControl("MountainCar-v0"), 0.3, 50, 100),
    "cartpole": (hj.ClassicControl("CartPole-v1"), 1.0, 100, 150),
    **{f"lock-{h}": (hj.CombinationLock(h), 1 / h, 500, 500) for h in (20, 50, 100)},
}


def measure(name: str, trials: int, quick: bool, baseline: bool) -> dict[str, object]:
    env, epsilon, n_offline, n_online = TASKS[name]
    n_online = 2 if quick else n_online
    result = hj.run(
        env,
        behavior=hj.Demonstrator(epsilon=epsilon),
        n_offline=[0, n_offline] if baseline else [n_offline],
        n_online=n_online,
        trials=trials,
        checkpoints=[0, n_online],
    )
    value = result["value"].isel(oracle=0, behavior=0)
    both = value.sel(n_offline=n_offline, episode=n_online)
    cells = {"log alone": value.sel(n_offline=n_offline, episode=0)}
    cells |= {"online alone": value.sel(n_offline=0, episode=n_online)} if baseline else {}
    means = {label: float(cell.mean()) for label, cell in (cells | {"both": both}).items()}
    return {"task": name, "trials": trials, **means, "worst trial": float(both.min())}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--trials", type=int, default=10)
    parser.add_argument("--no-baseline", action="store_true", help="skip online learning alone")
    parser.add_argument("--quick", action="store_true", help="one short trial of the first task")
    parser.add_argument("--out", type=Path, default=Path("results"))
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    names, trials = (options.only[:1], 1) if options.quick else (options.only, options.trials)
    table = pd.DataFrame(measure(x, trials, options.quick, not options.no_baseline) for x in names)
    print(table.to_markdown(index=False, floatfmt=".3g"))
    with atomic_path(options.out / "neural_tasks.csv") as path:
        table.to_csv(path, index=False)


if __name__ == "__main__":
    main()
