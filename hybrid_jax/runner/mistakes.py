"""Settings that would run cleanly, and mislead."""

import warnings

import jax.numpy as jnp
import numpy as np

from hybrid_jax.behaviors.table import ProbabilityTable
from hybrid_jax.core import checks
from hybrid_jax.core.behaviors import Boltzmann
from hybrid_jax.core.posterior import PosteriorSampling
from hybrid_jax.core.protocols import Behavior, Environment
from hybrid_jax.families.linear.environments.disjoint import DisjointBandit
from hybrid_jax.families.linear.environments.shared import LinearBandit
from hybrid_jax.families.linear.linucb import LinUCB
from hybrid_jax.families.tabular.environments.mdp import TabularMDP
from hybrid_jax.runner.settings import Settings

HEAVY_RIDGE_ROWS = 10  # a ridge that weighs as much as this many rows slows learning severalfold
CALLER = 3  # frames up to the call of run


def check_probabilities(behavior: Behavior, env: Environment) -> None:
    """A user's behavior is sampled in compiled code, which draws an action even from NaN."""
    has_own_log = type(behavior).collect is not Behavior.collect
    if has_own_log or type(behavior) in (Boltzmann, ProbabilityTable):
        return
    if isinstance(env, TabularMDP | LinearBandit | DisjointBandit):
        values = env.action_values if isinstance(env, TabularMDP) else env.means
        table = behavior.probabilities(jnp.asarray(values))
        checks.probabilities(f"behavior {type(behavior).__name__}'s probabilities", table)


def warn_of_small_features(settings: Settings) -> None:
    """The defaults adapt to the rewards' units, but the ridge is in the features'."""
    env = settings.env
    if not isinstance(env, LinearBandit | DisjointBandit):
        return
    features = env.features if isinstance(env, LinearBandit) else env.contexts
    square = np.vecdot(features, features).mean()
    for oracle in settings.oracles:
        if not isinstance(oracle, LinUCB | PosteriorSampling):
            continue
        if getattr(oracle, "beta", None) is None and 0 < HEAVY_RIDGE_ROWS * square < oracle.ridge:
            warnings.warn(
                f"the features' mean squared length is only {square:.2g}, so {oracle} will learn "
                f"slowly: scale them to length 1, or pass ridge={square:.2g}",
                stacklevel=CALLER,
            )


def warn_of_unused_log(settings: Settings) -> None:
    """For a call that gave no `n_offline`."""
    if settings.n_offline == (0,) and (
        len(settings.behaviors) > 1 or settings.log_env is not settings.env
    ):
        warnings.warn(
            "n_offline is 0 by default, so there is no log: give it a size",
            stacklevel=CALLER,
        )
