"""Algorithm 2: a log mixed from a pool of exploring episodes and a pool of greedy ones."""

import functools
import json
from dataclasses import dataclass, field
from typing import NamedTuple, NoReturn

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Bool, Float, Int, PRNGKeyArray

from hybrid_jax.core.behaviors import Behavior
from hybrid_jax.core.components import overrides, static
from hybrid_jax.core.edition import Edition, edition
from hybrid_jax.core.environment import Environment
from hybrid_jax.core.recorded import Playback
from hybrid_jax.core.records import describe
from hybrid_jax.core.stored import StoredEpisodes, narrow
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.core.trial import environment_at
from hybrid_jax.core.truth import PerAction
from hybrid_jax.families.tabular import bounds, counts
from hybrid_jax.families.tabular.spec import TabularSpec
from hybrid_jax.maths import threefry
from hybrid_jax.maths.arrays import Array, Scalar
from hybrid_jax.maths.compiler import tuned_jit
from hybrid_jax.support import checks

# The exploring policy's bonus is min(β/√N, 1), as in the paper's Mountain Car experiment.
BETA, BONUS_CAP = 0.2, 1.0
BLOCK_ROUNDS = 100
MAX_POOL_STEPS = 100_000_000
CACHED_POOLS = 4


class PoolMixture(Behavior):
    """The paper's Algorithm 2, for a tabular environment with known rewards.

    Each round plays one episode that is greedy for the bonus alone, which joins the exploring pool
    and updates the model, and one that is greedy for the reward alone, which joins the greedy
    pool. Each trial draws its own log from the two, without replacement.

    Args:
        alpha: The fraction of the log that comes from the greedy pool.
        rounds: The episodes in each pool.
        seed: Seeds the environment's randomness in the pools, which every `alpha` then shares.

    >>> PoolMixture(0.5)
    PoolMixture(alpha=0.5)
    """

    alpha: float
    rounds: int = static(default=10_000)
    seed: int = static(default=0)

    def __post_init__(self) -> None:
        self._set(
            alpha=checks.number("alpha", self.alpha, 0, 1),
            rounds=checks.integer("rounds", self.rounds, 1),
            seed=checks.integer("seed", self.seed, 0, 2**31 - 1),
        )

    def probabilities(self, action_values: PerAction) -> NoReturn:
        raise TypeError(f"behavior {self} mixes thousands of policies, and has no one table")

    def prepare(self, env: Environment, episodes: int) -> Behavior:
        self._check_env(env)
        greedy = int(self._greedy_among(episodes))
        for pool, wanted in [("greedy", greedy), ("exploring", episodes - greedy)]:
            if wanted > self.rounds:
                raise ValueError(
                    f"n_offline={episodes:,} needs {wanted:,} episodes of {self}'s {pool} pool, "
                    f"which holds {self.rounds:,}: raise rounds"
                )
        # Both pools in full bound every log, so logs of all sizes share one compiled program.
        before = np.arange(2 * self.rounds)
        greedy_before = self._greedy_among(before)
        is_greedy = self._greedy_among(before + 1) > greedy_before
        rank = np.where(is_greedy, greedy_before, before - greedy_before)
        # The pools are constants of any program that is being traced.
        with getattr(jax.core, "eval_context", jax.ensure_compile_time_eval)():
            pools = _cached_pools(_Recipe.of(environment_at(env, 0), self.rounds, self.seed))
        return DrawnFromPools(pools, is_greedy.astype("int32"), rank.astype("int32"))

    def _greedy_among(self, first: Array) -> Array:
        """How many of a log's first episodes are greedy: their fraction `alpha`, rounded."""
        return np.floor(self.alpha * first + 0.5)

    def _check_env(self, env: Environment) -> None:
        spec, name = env.spec, type(env).__name__
        if not isinstance(spec, TabularSpec) or spec.rewards is None:
            raise TypeError(f"behavior {self} needs a tabular env with known rewards, not {name}")
        if overrides(env, Environment, "instance") or checks.is_traced(env, self):
            raise TypeError(
                f"behavior {self} needs one environment that is not traced, nor drawn for each "
                "trial"
            )
        checks.integer("rounds", self.rounds, 1, MAX_POOL_STEPS // spec.horizon)


class DrawnFromPools(Playback):
    """A `PoolMixture` with its pools made. Round r stored episodes 2r (exploring) and 2r + 1.

    Attributes:
        pool: For each place in a log, 0 if it is filled from the exploring pool, and otherwise 1.
        rank: How many earlier places were filled from the same pool.
    """

    pool: Int[Array, "places"]
    rank: Int[Array, "places"]

    def order(self, key: PRNGKeyArray, places: Int[Array, "episodes"]) -> Int[Array, "episodes"]:
        rounds = jnp.tile(jnp.arange(len(self.pool) // 2, dtype="int32"), (2, 1))
        shuffled = jax.random.permutation(key, rounds, axis=1, independent=True)
        pool, rank = (jnp.take(part, places, mode="clip") for part in (self.pool, self.rank))
        return 2 * shuffled.at[pool, rank].get(mode="clip") + pool


class Planner(NamedTuple):
    """The model of the exploring pool, and the warm starts of the two discounted plans."""

    seen: counts.Counts
    bonus_values: Float[Array, "states"] | None
    reward_values: Float[Array, "states"] | None


def make_pools(env: Environment, rounds: int, seed: int) -> StoredEpisodes:
    """Play Algorithm 2's rounds. Each gives its exploring episode, then its greedy one."""
    values = bounds.initial_values(env.spec)
    planner, key = Planner(counts.empty(env.spec), values, values), jax.random.key(seed)
    blocks, lengths, code = [], [], _edition(env)
    for done in range(0, rounds, BLOCK_ROUNDS):
        planner, played, faults = _play_rounds(env, planner, key, done, rounds, code)
        for problem, failed in faults.items():
            if failed:
                last = min(done + BLOCK_ROUNDS, rounds)
                raise ValueError(f"PoolMixture failed by round {last:,}: {problem}")
        played = jax.device_get(played)
        blocks.append(_valid_steps(played))
        lengths.append(played.valid.sum(axis=-1).ravel())
    steps = jax.tree.map(lambda *parts: np.concatenate(parts), *blocks)
    return StoredEpisodes.of(steps, np.concatenate(lengths)[: 2 * rounds], env.spec.horizon)


@tuned_jit()
def _play_rounds(
    env: Environment, planner: Planner, key: PRNGKeyArray, done: int, rounds: int, code: Edition
) -> tuple[Planner, Trajectory, dict[str, Bool[Array, ""]]]:
    """A block of rounds, with its trajectories over [rounds, pools, steps]."""
    spec = env.spec

    def play_round(planner: Planner, number: Array) -> tuple[Planner, Trajectory]:
        def bonus(step: Scalar, future: Array) -> Array:
            return bounds.uncertainty(planner.seen, step, future, BETA, BONUS_CAP)

        def reward(step: Scalar, future: Array) -> Array:
            now = bounds.mean_reward(spec, planner.seen, step)
            return bounds.with_future(now, planner.seen.at_step(step), future)

        exploring = bounds.plan(spec, bonus, planner.bonus_values)
        greedy = bounds.plan(spec, reward, planner.reward_values)
        policies = jnp.stack([exploring.policy, greedy.policy])
        both, _ = jax.vmap(env.play)(policies, env.draw(threefry.fold_in(key, number), 2))
        both = both._replace(valid=both.valid & (number < rounds))
        seen = counts.absorb(spec, planner.seen, jax.tree.map(lambda part: part[0], both))
        return Planner(seen, exploring.values, greedy.values), both

    planner, played = lax.scan(play_round, planner, done + jnp.arange(BLOCK_ROUNDS))
    return planner, played, counts.faults(planner.seen)


def _edition(env: Environment) -> Edition:
    def play(env: Environment) -> object:
        policy = jnp.zeros(env.spec.action_layout()[1].shape, "int32")
        return jax.vmap(env.play, (None, 0))(policy, env.draw(jax.random.key(0), 1))

    return edition(play, env)


def _valid_steps(played: Trajectory) -> Trajectory:
    return jax.tree.map(lambda part: narrow(part[played.valid]), played)._replace(valid=None)


@dataclass(frozen=True)
class _Recipe:
    """What decides a pair of pools. Environments compare by identity, so a digest stands in."""

    env: Environment = field(compare=False)
    digest: tuple[object, ...]
    rounds: int
    seed: int

    @classmethod
    def of(cls, env: Environment, rounds: int, seed: int) -> "_Recipe":
        digest = (jax.tree.structure(env), json.dumps(describe(env)), jnp.result_type(float))
        return cls(env, (*digest, _edition(env)), rounds, seed)


@functools.lru_cache(CACHED_POOLS)
def _cached_pools(recipe: _Recipe) -> StoredEpisodes:
    return make_pools(recipe.env, recipe.rounds, recipe.seed)
