"""The settings of the paper's four experiments, and of one beyond it.

The text leaves out k, β, λ and N1, so those are the ones in the authors' code. That code caps the
bonus at 1 everywhere but in the linear gap experiment.
"""

import math
from dataclasses import dataclass, field
from typing import Any

from hybrid_jax.core.behaviors import Behavior, Boltzmann
from hybrid_jax.core.environment import Environment
from hybrid_jax.core.oracle import Oracle
from hybrid_jax.families.linear.environments.disjoint import DisjointBandit
from hybrid_jax.families.linear.environments.shared import LinearBandit
from hybrid_jax.families.linear.linucb import LinUCB
from hybrid_jax.families.linear_mdp.environment import LinearMDP
from hybrid_jax.families.linear_mdp.lsvi_ucb import LSVIUCB
from hybrid_jax.families.tabular.environments.mdp import TabularMDP
from hybrid_jax.families.tabular.environments.mountain_car import MountainCar
from hybrid_jax.families.tabular.pools import PoolMixture
from hybrid_jax.families.tabular.ucbvi import UCBVI
from hybrid_jax.support.atomic import StrPath


@dataclass(frozen=True)
class Experiment:
    """Three behaviors at the middle log size, and three log sizes at the middle behavior.

    Attributes:
        behaviors: From the one that covers the optimal policy best to the most exploratory.
        parameter: The field in which the behaviors differ.
        uncertainty_oracle: The oracle under the authors' exploration, if it is not `oracle`.
        has_truth: Whether the model is known exactly, as concentrability needs.
        has_theory: Whether to compare the curves with Theorems 3.1 and 3.2.
        attrs: What else the result should record.
    """

    title: str
    env: Environment
    oracle: Oracle
    behaviors: list[Behavior]
    log_sizes: tuple[int, int, int]
    n_online: int
    trials: int
    parameter: str = "k"
    uncertainty_oracle: Oracle | None = None
    has_truth: bool = True
    has_theory: bool = False
    attrs: dict[str, Any] = field(default_factory=dict)


def linear() -> Experiment:
    return Experiment(
        "Linear bandit",
        LinearBandit.paper(),
        LinUCB(beta=5.0, bonus_cap=1.0),
        [Boltzmann(k) for k in (math.inf, 5, -10)],
        log_sizes=(1000, 2000, 4000),
        n_online=20_000,
        trials=100,
        # An infinite cap, unlike none, reuses the programs compiled for the capped oracle.
        uncertainty_oracle=LinUCB(beta=5.0, bonus_cap=math.inf),
        has_theory=True,
    )


def tabular() -> Experiment:
    return Experiment(
        "Tabular MDP",
        TabularMDP.paper(),
        UCBVI(beta=math.sqrt(15), bonus_cap=1.0),
        [Boltzmann(k) for k in (math.inf, 2, 0)],
        log_sizes=(500, 1000, 2000),
        n_online=20_000,
        trials=100,
        has_theory=True,
    )


def linear_mdp() -> Experiment:
    """The paper has no such experiment. This one has the tabular one's logs, at an oracle's
    defaults, so that nothing is chosen to suit the claims."""
    return Experiment(
        "Linear MDP, beyond the paper",
        LinearMDP.random(horizon=5, n_states=20, n_actions=5, n_features=8),
        LSVIUCB(),
        # Its actions differ by about a quarter as much as that one's, so the middle k is larger.
        [Boltzmann(k) for k in (math.inf, 10, 0)],
        log_sizes=(500, 1000, 2000),
        n_online=5000,
        trials=100,
        has_theory=True,
    )


def movielens(ratings: StrPath | None) -> Experiment:
    # Only this experiment pays for importing optax, pooch and DuckDB.
    from hybrid_jax.paper.movielens.factors import movielens_factors

    factors = movielens_factors(ratings)
    return Experiment(
        "MovieLens",
        DisjointBandit(factors.contexts, factors.arm_parameters),
        LinUCB(beta=10.0, bonus_cap=1.0, clip=(0.0, 1.0)),
        [Boltzmann(k) for k in (math.inf, 5, 0)],
        log_sizes=(2000, 4000, 8000),
        n_online=50_000,
        trials=50,
        attrs={
            "held_out_rmse": factors.rmse,
            "n_ratings": factors.n_ratings,
            "movie_ids": " ".join(map(str, factors.movie_ids)),
        },
    )


def mountain_car(quick: bool) -> Experiment:
    """Its pools take seconds to make, so a quick run has smaller ones, and logs to match."""
    rounds = 1000 if quick else 10_000
    return Experiment(
        "Mountain Car",
        MountainCar(),
        UCBVI(beta=0.2, bonus_cap=1.0),
        [PoolMixture(alpha, rounds=rounds) for alpha in (1, 0.5, 0)],
        log_sizes=(rounds // 10, rounds // 5, 2 * rounds // 5),
        n_online=20_000,
        trials=10,
        parameter="alpha",
        has_truth=False,
    )
