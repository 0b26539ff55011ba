"""Labelled tables as a log and an online stream: our oracles, Vowpal Wabbit and a forest.

    python experiments/bakeoff.py --tables FOLDER --out results

A table is a CSV file whose class is in the column `label`. The arms are the labels, and the right
one pays 1, as in the bake-off of Bietti, Agarwal and Langford (JMLR 2021). A weak policy logs 1,000
rows, and a learner plays the next 3,000. A peer is left out if it is not installed.
"""

import argparse
import importlib.util
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

import hybrid_jax as hj

TAUGHT, EPSILON = 20, 0.2
TREES, REFIT_EVERY = 50, 200
VOWPAL_WABBIT = ("--squarecb", "--epsilon 0", "--regcb")

#: Whether each online row was a mistake, and the seconds that it took.
Played = tuple[np.ndarray, np.ndarray]


@dataclass
class Task:
    """Rows in order, of which the first `len(logged)` are the log."""

    rows: pd.DataFrame
    features: np.ndarray
    labels: np.ndarray
    n_arms: int
    logged: np.ndarray
    propensities: np.ndarray

    @classmethod
    def of(cls, table: pd.DataFrame, seed: int, n_offline: int, n_online: int) -> "Task":
        """The logger copies the label of the nearest of 20 rows, and picks evenly now and then."""
        random, known = np.random.default_rng(seed), TAUGHT + n_offline
        table = table.iloc[random.permutation(len(table))][: known + n_online].copy()
        labels, arms = pd.factorize(table.pop("label").astype(str), sort=True)
        wide, numbers = pd.get_dummies(table, dtype=float), table.select_dtypes("number").columns
        early = table[numbers][:known]
        wide[numbers] = (table[numbers] - early.mean()) / early.std().replace(0, 1)
        x = wide.to_numpy()
        copied = labels[cdist(x[TAUGHT:known], x[:TAUGHT]).argmin(axis=1)]
        explores = random.random(n_offline) < EPSILON
        logged = np.where(explores, random.choice(len(arms), n_offline), copied)
        probabilities = EPSILON / len(arms) + (1 - EPSILON) * (logged == copied)
        return cls(table[TAUGHT:], x[TAUGHT:], labels[TAUGHT:], len(arms), logged, probabilities)

    @property
    def online(self) -> range:
        return range(len(self.logged), len(self.rows))

    def played(self, step: Callable[[int], int]) -> Played:
        found = []
        for row in self.online:
            began = time.process_time()
            found.append((step(row) != self.labels[row], time.process_time() - began))
        return tuple(np.transpose(found))


def ours(oracle: hj.Oracle | None, task: Task) -> Played:
    n = len(task.logged)
    rows = task.rows[:n].assign(arm=task.logged, reward=1.0 * (task.logged == task.labels[:n]))
    columns = {"action": "arm", "reward": "reward", "context": list(task.rows)}
    log = hj.read_log(rows, arms=range(task.n_arms), **columns)
    learner = hj.Learner.from_log(log, oracle, seed=0)
    records = task.rows.to_dict("records")

    def step(row: int) -> int:
        [arm] = learner.act(records[row])
        learner.update(records[row], arm, float(arm == task.labels[row]))
        return arm

    return task.played(step)


def vowpal_wabbit(task: Task) -> Played:
    """The best of three ways to explore, each with the context crossed with the arm."""
    from vowpalwabbit import Workspace

    shared = [" ".join(f"{i}:{v:.4g}" for i, v in enumerate(x) if v) for x in task.features]

    def lines(row: int, arm: int = -1, probability: float = 1) -> list[str]:
        label = f"0:{-float(arm == task.labels[row])}:{probability} "
        arms = (f"{label if each == arm else ''}|a arm{each}" for each in range(task.n_arms))
        return [f"shared |s {shared[row]}", *arms]

    def play(options: str) -> Played:
        model = Workspace(f"--cb_explore_adf -q sa --quiet {options}")
        random = np.random.default_rng(0)
        for row, pair in enumerate(zip(task.logged, task.propensities, strict=True)):
            model.learn(lines(row, *pair))

        def step(row: int) -> int:
            probabilities = np.array(model.predict(lines(row)))
            arm = random.choice(task.n_arms, p=probabilities / probabilities.sum())
            model.learn(lines(row, arm, probabilities[arm]))
            return arm

        return task.played(step)

    return min(map(play, VOWPAL_WABBIT), key=lambda played: played[0].sum())


def forest(task: Task) -> Played:
    """Extra trees for each arm, greedy, and refitted now and then.

    The rows between refits are predicted at once. A step's time is that of one row by itself, and
    its fraction of the refit.
    """
    from sklearn.ensemble import ExtraTreesRegressor

    x, arms, seconds = task.features, task.logged, []
    for start in task.online[::REFIT_EVERY]:
        began, paid = time.process_time(), arms == task.labels[:start]
        models = [
            ExtraTreesRegressor(TREES, random_state=0).fit(x[:start][own], paid[own])
            if (own := arms == arm).any()
            else None
            for arm in range(task.n_arms)
        ]
        refit = time.process_time() - began

        def choose(rows: np.ndarray, models: list = models) -> np.ndarray:
            scores = [np.ones(len(rows)) if m is None else m.predict(rows) for m in models]
            return np.argmax(scores, axis=0)

        arms, began = np.append(arms, choose(x[start : start + REFIT_EVERY])), time.process_time()
        choose(x[start : start + 1])
        seconds += [time.process_time() - began + refit / REFIT_EVERY] * (len(arms) - start)
    return (arms != task.labels)[task.online], np.array(seconds)


def rings() -> pd.DataFrame:
    x = np.random.default_rng(0).normal(size=(500, 2))
    return pd.DataFrame(x, columns=["x", "y"]).assign(label=np.hypot(*x.T) > 1.2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--tables", type=Path, metavar="FOLDER")
    parser.add_argument("--out", type=Path, default=Path("results"))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1])
    parser.add_argument("--quick", action="store_true", help="one small synthetic table")
    arguments = parser.parse_args()
    if arguments.quick:
        tables, sizes = {"rings": rings()}, (100, 100)
    elif arguments.tables and (files := sorted(arguments.tables.glob("*.csv*"))):
        tables, sizes = {x.name.split(".")[0]: pd.read_csv(x) for x in files}, (1000, 3000)
    else:
        parser.error("--tables must name a folder of CSV files")

    oracles = {"default": None, "LinUCB": hj.LinUCB()}
    players = {name: partial(ours, oracle) for name, oracle in oracles.items()}
    for name, module, play in [
        ("VW", "vowpalwabbit", vowpal_wabbit),
        ("forest", "sklearn", forest),
    ]:
        players |= {name: play} if importlib.util.find_spec(module) else {}
    rows = []
    for name, table in tables.items():
        for seed in arguments.seeds:
            task = Task.of(table, seed, *sizes)
            for player, play in players.items():
                wrong, seconds = play(task)
                thirds = [1e3 * part.mean() for part in np.array_split(seconds, 3)]
                rows.append((name, player, wrong.sum(), np.mean(thirds), thirds[0], thirds[-1]))
    measures = ["mistakes", "ms a step", "ms, first third", "ms, last third"]
    found = pd.DataFrame(rows, columns=["table", "player", *measures])
    found = found.groupby(["table", "player"], sort=False).mean()
    for measure in measures:
        print(f"{measure}\n{found[measure].unstack(sort=False).round(2)}\n")
    padded = found["mistakes"].unstack(sort=False) + 10
    against = "VW" if "VW" in players else "LinUCB"
    scores = np.exp(np.log(padded.div(padded[against], axis=0)).mean())
    print(f"Geometric mean of (mistakes + 10) over {against}'s\n{scores.round(3).to_string()}")
    arguments.out.mkdir(parents=True, exist_ok=True)
    found.to_csv(arguments.out / "bakeoff.csv", float_format="%.4g")


if __name__ == "__main__":
    main()
