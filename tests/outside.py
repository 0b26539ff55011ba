"""Oracles as a user would write them, with the public names alone."""

import jax
import jax.numpy as jnp

import hybrid_jax as hj


class Averages(hj.Oracle):
    """Each arm's mean reward ± `width`/√pulls, whatever the context: infinite if untried."""

    width: float = 1.0

    fits = (hj.LinearSpec,)

    def init(self, spec):
        return {"pulls": jnp.zeros(spec.n_arms), "paid": jnp.zeros(spec.n_arms)}

    def absorb(self, spec, state, steps):
        more = {"pulls": steps.valid, "paid": jnp.where(steps.valid, steps.reward, 0)}
        return {name: state[name].at[steps.action].add(more[name]) for name in state}

    def bounds(self, spec, state, context):
        mean = state["paid"] / jnp.maximum(state["pulls"], 1)
        return hj.Bounds.around(mean, self.width / jnp.sqrt(state["pulls"]))


class MostPulled(hj.Oracle):
    """Has no bounds. It recommends the arm that it has seen the most, and explores evenly."""

    def init(self, spec):
        return jnp.zeros(spec.n_arms, int)

    def absorb(self, spec, state, steps):
        return state.at[steps.action].add(steps.valid)

    def policy(self, spec, state, rule):
        return lambda features: state.argmax()

    def explore(self, spec, state, rule, key):
        return lambda features: jax.random.randint(key, (), 0, spec.n_arms), state


class Timid(hj.Wrapper):
    def explore(self, spec, state, rule, key):
        return self.inner.policy(spec, state, "pessimism"), state


class TakesTurns(hj.Wrapper):
    """Plays each arm in turn, and counts its turns in a state of its own."""

    def init_own(self, spec):
        return jnp.int32(0)

    def explore(self, spec, state, rule, key):
        return lambda features: state.own % spec.n_arms, state._replace(own=state.own + 1)


class Fixed(hj.Wrapper):
    """Learns as `inner` does, and always plays one table of probabilities."""

    table: jax.Array

    def policy(self, spec, state, rule):
        return self.table if self.table.ndim == 3 else lambda features: self.table

    def explore(self, spec, state, rule, key):
        return self.policy(spec, state, rule), state


class Unchanged(hj.Wrapper):
    """Makes a built-in oracle go through the protocol, as any other does."""
