"""Runs the six cells of one of the paper's experiments, under both exploration rules."""

import json
import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import xarray as xr
from jaxtyping import Int

from hybrid_jax.analysis.concentrability import concentrability, concentrability_bracket
from hybrid_jax.core.oracle import Oracle
from hybrid_jax.paper.budget import Budget
from hybrid_jax.paper.cells import BY_SIZE, MIDDLE
from hybrid_jax.paper.claims import coverage_note, harmful_logs, judge_claims
from hybrid_jax.paper.experiments import Experiment
from hybrid_jax.paper.theory import theory_notes
from hybrid_jax.paper.verdicts import with_verdicts

UNCERTAINTY_GAP = "gap under the authors' exploration"


def run_experiment(experiment: Experiment, budget: Budget) -> xr.Dataset:
    """The curves in the layout that `cells` describes, with the coefficients and the verdicts."""
    oracle = experiment.uncertainty_oracle or experiment.oracle
    with ThreadPoolExecutor(1) as pool:  # a core is idle while the first programs compile
        brackets = pool.submit(_brackets, experiment, budget)
        result = _run_cells(experiment, budget, "optimism", experiment.oracle)
        authors = _run_cells(experiment, budget, "uncertainty", oracle)
    for suffix in ("", BY_SIZE):
        gap = authors["gap" + suffix]
        about = {"long_name": UNCERTAINTY_GAP, "explore": "uncertainty", "oracle": repr(oracle)}
        result["gap_uncertainty" + suffix] = (gap.dims, gap.values, about)

    name = experiment.parameter
    result.coords[name] = ("behavior", [getattr(each, name) for each in experiment.behaviors])
    result.attrs |= {"title": experiment.title, **experiment.attrs}
    result.attrs["settings_uncertainty"] = authors.attrs["settings"]
    notes = [coverage_note(result), *harmful_logs(result)]
    if experiment.has_truth:
        values = [concentrability(experiment.env, each) for each in experiment.behaviors]
        result["concentrability"] = ("behavior", values, {"long_name": "C(pi*|rho)"})
    if experiment.has_theory:
        result = result.assign(brackets.result())
        notes += theory_notes(result)
    if "held_out_rmse" in result.attrs:
        rmse, count = result.attrs["held_out_rmse"], result.attrs["n_ratings"]
        notes.append(f"Completing the {count:,} ratings has a held-out RMSE of {rmse:.3f} stars.")
    return with_verdicts(result, judge_claims(result), notes)


def checkpoints(n_online: int) -> Int[np.ndarray, "checkpoints"]:
    """Round numbers, dense on a linear axis and on a logarithmic one alike.

    >>> checkpoints(20_000)[:14].tolist()
    [0, 1, 2, 3, 4, 5, 6, 8, 10, 12, 15, 20, 25, 30]
    """
    early = np.outer(10 ** np.arange(10), [1, 1.25, 1.5, 2, 2.5, 3, 4, 5, 6, 8]).ravel()
    episodes = np.concatenate([np.linspace(0, n_online, 41), early[early < n_online / 4]])
    return np.unique(episodes.astype("int64"))


def _run_cells(experiment: Experiment, budget: Budget, rule: str, oracle: Oracle) -> xr.Dataset:
    n_online = budget.n_online or experiment.n_online
    small, fixed, large = experiment.log_sizes

    def sweep(part: str, behavior: object, n_offline: list[int]) -> xr.Dataset:
        return budget.run(
            f"{rule}-{part}",
            experiment.env,
            oracle,
            behavior=behavior,
            n_offline=n_offline,
            n_online=n_online,
            trials=experiment.trials,
            explore=rule,
            checkpoints=checkpoints(n_online),
        )

    by_behavior = sweep("behaviors", experiment.behaviors, [0, fixed])
    other_sizes = sweep("sizes", experiment.behaviors[MIDDLE], [small, large])
    parts = [by_behavior.isel(behavior=MIDDLE, drop=True), other_sizes.isel(behavior=0, drop=True)]
    by_size = xr.concat(parts, "n_offline", data_vars="all").sortby("n_offline")
    by_size = by_size.rename(n_offline="log_size", regret="regret" + BY_SIZE, gap="gap" + BY_SIZE)
    result = by_behavior.assign(by_size.data_vars)
    settings = json.loads(result.attrs["settings"]) | {"log_size": [0, small, fixed, large]}
    return result.assign_attrs(settings=json.dumps(settings))


def _brackets(experiment: Experiment, budget: Budget) -> dict[str, tuple]:
    """Variables for the ends of C(π⁻ᵋ|ρ), if the theorems need them."""
    epsilon = 1 / math.sqrt(experiment.log_sizes[MIDDLE] + (budget.n_online or experiment.n_online))
    behaviors = experiment.behaviors * experiment.has_theory
    found = [concentrability_bracket(experiment.env, each, epsilon) for each in behaviors]
    return {
        f"suboptimal_concentrability_{end}": (
            "behavior",
            [bracket[side] for bracket in found],
            {"long_name": f"{end} bound on C(pi^-eps|rho)", "epsilon": epsilon},
        )
        for side, end in enumerate(["lower", "upper"])
    }
