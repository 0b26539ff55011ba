"""Environments small enough to work out on paper."""

import jax
import jax.numpy as jnp

import hybrid_jax as hj


class Corridor(hj.StepEnvironment):
    """Action 1 moves on and action 0 stays. Each step costs `cost`, until the third move."""

    cost: float = 1.0
    unit: float = 1.0
    origin: float = 0.0

    @property
    def spec(self):
        return hj.VectorSpec(n_features=1, n_actions=2, horizon=5)

    def reset(self, key):
        return jnp.full(1, self.origin), jnp.int32(0)

    def step(self, place, action, key):
        place = place + action
        return self.origin + self.unit * place[None], place, -self.cost, place >= 3

    def expert(self, observation):
        return 1


class Hasty(hj.Oracle):
    """Moves once it has seen a step with a cost above 1.5, or three episodes online."""

    def init(self, spec):
        return jnp.int32(0)

    def absorb(self, spec, state, steps):
        return state + 3 * (steps.valid & (steps.reward < -1.5)).any().astype("int32")

    def update(self, spec, state, trajectory):
        return state + trajectory.valid.any()

    def policy(self, spec, state, rule):
        return lambda observation: (state >= 3).astype("int32")


def episodes(env, policy, count, seed=0):
    draws = env.draw(jax.random.key(seed), count)
    return jax.device_get(jax.jit(jax.vmap(lambda draw: env.play(policy, draw)[0]))(draws))
