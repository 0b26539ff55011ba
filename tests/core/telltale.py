"""Ways to see inside a run: the draws that it is fed, and the actions that it takes."""

import jax
import numpy as np

import hybrid_jax as hj
from hybrid_jax.core.trial import Streams
from hybrid_jax.maths.compiler import precision

BLOCK = 1000


class TellsActions:
    """Reports an episode's actions, as the digits of a number, in place of its regret."""

    def play(self, policy, draw):
        trajectory, _ = super().play(policy, draw)
        digits = self.BASE ** np.arange(len(trajectory.action), dtype=float)
        return trajectory, trajectory.action @ digits

    BASE = 10


class TellingLinear(TellsActions, hj.LinearBandit):
    pass


class TellingDisjoint(TellsActions, hj.DisjointBandit):
    pass


class TellingMDP(TellsActions, hj.TabularMDP):
    pass


def _streams(seed, trial):
    return Streams.of(jax.random.fold_in(jax.random.key(seed), trial))


def online_draws(env, seed, trial, episodes, dtype="float64"):
    with precision(dtype):
        key, blocks = _streams(seed, trial).online, np.arange(-(-episodes // BLOCK))
        draws = jax.vmap(lambda block: env.draw(jax.random.fold_in(key, block), BLOCK))(blocks)
    return jax.tree.map(lambda part: np.concatenate(np.asarray(part))[:episodes], draws)


def logged(env, behavior, seed, trial, episodes):
    with precision("float64"):
        log = jax.jit(lambda key: behavior.collect(env, key, 0, BLOCK))
        return jax.tree.map(lambda p: np.asarray(p)[:episodes], log(_streams(seed, trial).log))
