"""Components that only count, so that results are known and compile at once."""

import jax
import jax.numpy as jnp

import hybrid_jax as hj


class Counter(hj.Oracle):
    """Its policy is the number of episodes that it has seen. It keeps a key, as oracles may."""

    def init(self, spec):
        return {"key": jax.random.key(0), "seen": jnp.int32(0)}

    def absorb(self, spec, state, steps):
        return state | {"seen": state["seen"] + steps.valid.sum(dtype="int32")}

    def policy(self, spec, state, rule):
        return state["seen"]


class Echo(hj.Environment):
    """Regret and gap are the policy itself."""

    spec = hj.Spec()

    def draw(self, key, episodes):
        return jnp.zeros(episodes)

    def play(self, policy, draw):
        return self.follow(None, draw, None), self.gap(policy)

    def follow(self, behavior, draw, key):
        return hj.Trajectory.pull(draw, jnp.int32(0), draw)

    def gap(self, policy):
        return policy.astype(float)


class Idle(hj.Behavior):
    def probabilities(self, action_values):
        return action_values
