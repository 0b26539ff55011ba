"""A user's environment and oracle, both sound until a flaw is switched on.

Flaws are traced, so that all of them share one compiled program.
"""

import jax
import jax.numpy as jnp
import numpy as np

import hybrid_jax as hj

FLAWS = [
    *("noisy regret", "doubled gap", "nan gap", "deaf", "large reward", "far state", "jump"),
    *("stages from 1", "goes on", "hole", "absorbs padding", "updates padding", "far action"),
    *("nan state", "fault"),
]


def switches(flaw=None):
    return {name: np.bool_(name == flaw) for name in FLAWS}


class Quiz(hj.Environment):
    """Three steps, in states 0, 1 and 2. Action 0 pays 1 and goes on; action 1 ends the episode."""

    flaws: dict

    @property
    def spec(self):
        return hj.TabularSpec(4, 2, 3, reward_range=(-0.5, 1.5), has_endings=True)

    def draw(self, key, episodes):
        return jax.random.uniform(key, (episodes, 3), minval=-0.5, maxval=0.5)

    def play(self, policy, draw):
        regret = self.loss(policy) + self.flaws["noisy regret"] * draw.sum()
        return self.episode(jnp.diagonal(policy), draw), regret

    def follow(self, behavior, draw, key):
        quits = draw + 0.5 < behavior.probabilities(jnp.array([1.0, 0.0]))[1]
        return self.episode((quits & ~self.flaws["deaf"]).astype(int), draw)

    def gap(self, policy):
        gap = self.loss(policy) * (1 + self.flaws["doubled gap"])
        return jnp.where(self.flaws["nan gap"], jnp.nan, gap)

    def loss(self, policy):
        return 3.0 - jnp.cumprod(jnp.diagonal(policy) == 0).sum()

    def episode(self, actions, noise):
        flaws, stages, quits = self.flaws, jnp.arange(3), actions != 0
        valid = (quits.cumsum() == quits) | flaws["goes on"] | (flaws["hole"] & (stages == 2))
        return hj.Trajectory(
            observation=stages + 4 * flaws["far state"],
            action=actions,
            reward=~quits + noise + 5 * flaws["large reward"],
            valid=valid,
            stage=stages + flaws["stages from 1"],
            next_observation=stages + 1 - flaws["jump"],
            terminated=quits,
        )


class Tally(hj.Oracle):
    """Plays the action that it has seen the most, or action 0 at first."""

    flaws: dict

    def init(self, spec):
        return {"seen": jnp.zeros(spec.n_actions)}

    def absorb(self, spec, state, steps):
        seen = state["seen"].at[steps.action].add(steps.valid | self.flaws["absorbs padding"])
        return {"seen": jnp.where(self.flaws["nan state"], jnp.nan, seen)}

    def update(self, spec, state, trajectory):
        valid = trajectory.valid | self.flaws["updates padding"]
        return self.absorb(spec, state, trajectory._replace(valid=valid))

    def policy(self, spec, state, rule):
        action = state["seen"].argmax() + 2 * self.flaws["far action"]
        return jnp.full((spec.horizon, spec.n_states), action)

    def faults(self, spec, state):
        return {"out of room": self.flaws["fault"]}
