"""Beyond the paper: its questions put to `EnsembleQ`, on Mountain Car with its true states."""

from typing import Any

import numpy as np
import xarray as xr

from hybrid_jax.analysis.concentrability import concentrability
from hybrid_jax.families.neural.demonstrator import Demonstrator
from hybrid_jax.families.neural.ensemble_q import EnsembleQ
from hybrid_jax.families.neural.environments.classic_control import ClassicControl
from hybrid_jax.paper.budget import Budget
from hybrid_jax.paper.cells import MIDDLE, Cell, cells_in_grid, name_of
from hybrid_jax.paper.claims import Scores, separation
from hybrid_jax.paper.verdicts import Verdict, brief, with_verdicts

TRIALS, N_ONLINE, QUICK_EPISODES, QUICK_UPDATES = 10, 100, 5, 100
EPSILONS, LOG_SIZES = (0.0, 0.3, 1.0), (0, 2, 10, 50)
EVIDENCE = {"value": "Return of the final policy", "reward": "Reward earned online"}


class Shortfalls(Scores):
    """A variable at the last episode, negated, since the claims take lower to be better."""

    def __init__(self, result: xr.Dataset, variable: str) -> None:
        self.result, self.variable, self.evidence = result, variable, EVIDENCE[variable]
        self.cells = cells_in_grid(result, variable)

    def of(self, cell: Cell) -> np.ndarray:
        return -cell.values.isel(episode=-1).values.astype("float64")

    def name(self, worse: Cell, better: Cell) -> str:
        return super().name(better, worse)


def run_neural(budget: Budget, quick: bool) -> xr.Dataset:
    env, n_online = ClassicControl("MountainCar-v0"), budget.n_online or N_ONLINE
    oracle = EnsembleQ(offline_updates=QUICK_UPDATES) if quick else EnsembleQ()
    behaviors = {f"ε = {epsilon:g}": Demonstrator(epsilon=epsilon) for epsilon in EPSILONS}
    result = budget.run(
        "all",
        env,
        oracle,
        behavior=behaviors,
        n_offline=LOG_SIZES,
        n_online=n_online,
        trials=TRIALS,
        checkpoints=np.linspace(0, n_online, 21).round(),
    )
    result.coords["epsilon"] = ("behavior", list(EPSILONS))
    result.attrs["title"] = "EnsembleQ on Mountain Car, beyond the paper"
    if not quick:
        sizes: dict[str, Any] = {"n_offline": LOG_SIZES[-1], "trials": 4, "seed": budget.seed}
        found = [concentrability(env, each, oracle=oracle, **sizes) for each in behaviors.values()]
        result["concentrability"] = ("behavior", found, {"long_name": "C(expert|rho), estimated"})
    return with_verdicts(result, judge_neural(result), _notes(result))


def judge_neural(result: xr.Dataset) -> list[Verdict]:
    value, reward = (Shortfalls(result, variable) for variable in EVIDENCE)
    verdicts = []
    for scores in (value, reward):
        no_log, by_behavior, by_size = scores.cells
        verdicts += [
            scores.judge(f"a log raises the {scores.variable}", [no_log, by_behavior[MIDDLE]]),
            scores.judge(f"a larger log raises the {scores.variable} more", by_size),
        ]
    claim = "best for the value is not best for the reward"
    return [*verdicts, separation(value, reward)._replace(claim=claim, evidence="Both of those")]


def _notes(result: xr.Dataset) -> list[str]:
    notes = [
        "The paper has no such experiment, and its theorems do not cover an ensemble's spread."
    ]
    for variable, evidence in EVIDENCE.items():
        scores = Shortfalls(result, variable)
        cells = [scores.cells.no_log, *scores.cells.by_behavior]
        means = (f"[{name_of(result, x)}] {brief(-scores.of(x).mean())}" for x in cells)
        notes.append(f"{evidence}: {', '.join(means)}.")
    if "concentrability" in result:
        pairs = zip(result["epsilon"].values, result["concentrability"].values, strict=True)
        found = ", ".join(f"[epsilon={epsilon:g}] {brief(value)}" for epsilon, value in pairs)
        notes.append(f"Concentrability of the expert, by the oracle's errors: {found}.")
    return notes
