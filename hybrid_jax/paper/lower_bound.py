"""Algorithm 1 on the hard instance of Theorem 5.1, against the theorem's floors and rates.

The hardest radius is 1/√(N0 + N1), so every pair of sizes is a run in an environment of its own. In
the result, `episode` is that run's N1.
"""

import itertools
import math

import jax.numpy as jnp
import numpy as np
import xarray as xr
from jaxtyping import Array, Float

from hybrid_jax.families.linear.environments.hard import HardInstance
from hybrid_jax.families.linear.linucb import LinUCB
from hybrid_jax.families.linear.parts import State
from hybrid_jax.maths.estimates import MeanInterval, mean_interval
from hybrid_jax.paper.budget import Budget
from hybrid_jax.paper.floors import QUANTITIES, SIZE_NAMES, trend, with_floors
from hybrid_jax.paper.verdicts import Verdict, is_positive, is_within, weakest, with_verdicts
from hybrid_jax.runner.settings import DIMS

TRIALS, LARGEST_SIZE = 512, 16_000
# The sizes are the largest, divided by these.
DIVISORS = (64, 16, 4, 1)
# The paper runs no experiment here. This β is the noise's standard deviation.
ORACLE = LinUCB(beta=1.0)
# A slope matches its rate if it is within this fraction of it.
SLOPE_TOLERANCE = 0.2


def squared_error(env: HardInstance, oracle: LinUCB, state: State) -> Float[Array, ""]:
    """‖θ̂ − θ‖², with the ridge estimate scaled onto the circle that θ is known to lie on."""
    x, y = state.pooled.theta[0]
    angle = jnp.arctan2(y, x)
    return ((env.radius * jnp.stack([jnp.cos(angle), jnp.sin(angle)]) - env.theta) ** 2).sum()


def information(env: HardInstance, oracle: LinUCB, state: State) -> Float[Array, ""]:
    """Σ(φᵀθ⊥)² over all data so far, where θ⊥ is a unit vector normal to θ."""
    normal = jnp.stack([-env.theta[1], env.theta[0]]) / env.radius
    return normal @ state.pooled.gram[0] @ normal


def run_lower_bound(budget: Budget) -> xr.Dataset:
    sizes = [(budget.n_online or LARGEST_SIZE) // divisor for divisor in DIVISORS]
    runs = [[_run_pair(budget, n0, n1) for n1 in sizes] for n0 in (0, *sizes[1:])]
    result = xr.combine_nested(runs, ["n_offline", "episode"], combine_attrs="drop_conflicts")
    result = result.transpose(*DIMS)
    result.coords["radius"] = (result["n_offline"] + result["episode"]) ** -0.5
    result.attrs |= {
        "title": "Lower bound",
        "env": "HardInstance(radius=1/sqrt(n_offline + episode))",
        "n_online": sizes[-1],
    }
    result = with_floors(result)
    floors = [_judge_floor(result, quantity) for quantity in QUANTITIES]
    slopes = [_judge_slope(result, *pair) for pair in itertools.product(QUANTITIES, SIZE_NAMES)]
    return with_verdicts(result, floors + slopes, [_ratio_note(result)])


def _run_pair(budget: Budget, n_offline: int, n_online: int) -> xr.Dataset:
    return budget.run(
        f"{n_offline}-{n_online}",
        HardInstance(1 / math.sqrt(n_offline + n_online)),
        ORACLE,
        n_offline=n_offline,
        n_online=n_online,
        trials=TRIALS,
        checkpoints=[n_online],
        metrics={"squared_error": squared_error, "information": information},
    )


def _over_floor(result: xr.Dataset, quantity: str) -> xr.DataArray:
    return (result[quantity] / result[f"{quantity}_floor"]).isel(oracle=0, behavior=0)


def _judge_floor(result: xr.Dataset, quantity: str) -> Verdict:
    excess = _over_floor(result, quantity) - 1
    name, difference = weakest(
        {
            f"mean / floor - 1 at N0={n0}, N1={n1}": mean_interval(
                excess.sel(n_offline=n0, episode=n1)
            )
            for n0, n1 in itertools.product(excess["n_offline"].values, excess["episode"].values)
        }
    )
    claim = f"{QUANTITIES[quantity]} is above its floor"
    return Verdict(claim, "Every pair of sizes", name, difference, is_positive(difference))


def _judge_slope(result: xr.Dataset, quantity: str, along: str) -> Verdict:
    line = trend(result, quantity, along)
    difference = MeanInterval(*np.subtract(line.slope, line.rate))
    return Verdict(
        f"{QUANTITIES[quantity]} follows its rate in {SIZE_NAMES[along]}",
        f"Slopes against N0 + N1, which must be within {SLOPE_TOLERANCE:.0%} of the rate",
        f"slope {line.slope.mean:.3f} - rate {line.rate:g}",
        difference,
        is_within(difference, SLOPE_TOLERANCE * abs(line.rate)),
    )


def _ratio_note(result: xr.Dataset) -> str:
    ratios = {name: _over_floor(result, each).mean("trial") for each, name in QUANTITIES.items()}
    spans = (f"{name} {own.min():.2f} to {own.max():.2f}" for name, own in ratios.items())
    return f"Means as multiples of their floors: {'; '.join(spans)}."
