"""Ways to see inside a run: the draws that it is fed, and the actions that it takes."""

import jax
import numpy as np

import hybrid_jax as hj
from hybrid_jax.core.trial import Streams
from hybrid_jax.maths.compiler import precision

BLOCK = 1000


class TellsActions:
    """Reports an episode's actions, as the digits of a number, in place of its regret.

    `tells` is traced, so one compiled program also gives the regret.
    """

    def play(self, policy, draw):
        trajectory, regret = super().play(policy, draw)
        digits = self.BASE ** np.arange(len(trajectory.action), dtype=float)
        return trajectory, jax.numpy.where(self.tells, trajectory.action @ digits, regret)

    BASE = 10


class TellingLinear(TellsActions, hj.LinearBandit):
    tells: bool = True


class TellingDisjoint(TellsActions, hj.DisjointBandit):
    tells: bool = True


class TellingMDP(TellsActions, hj.TabularMDP):
    tells: bool = True


@jax.jit
def _streams(seed, trial):
    return Streams.of(jax.random.fold_in(jax.random.key(seed), trial))


@jax.jit
def _draws(env, key, blocks):
    return jax.vmap(lambda block: env.draw(jax.random.fold_in(key, block), BLOCK))(blocks)


def online_draws(env, seed, trial, episodes, dtype="float64"):
    with precision(dtype):
        key, blocks = _streams(seed, trial).online, np.arange(-(-episodes // BLOCK))
        draws = _draws(env, key, blocks)
    return jax.tree.map(lambda part: np.concatenate(np.asarray(part))[:episodes], draws)


@jax.jit
def _log(env, behavior, key):
    return behavior.collect(env, key, 0, BLOCK)


def logged(env, behavior, seed, trial, episodes):
    with precision("float64"):
        log = _log(env, behavior, _streams(seed, trial).log)
        return jax.tree.map(lambda part: np.asarray(part)[:episodes], log)
