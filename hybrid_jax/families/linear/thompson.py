"""Linear Thompson sampling, and the probability of the arm that a draw picks."""

import functools

import numpy as np
from jaxtyping import Float, Int, PRNGKeyArray
from scipy.special import ndtr

from hybrid_jax.core.agent import DRAWS, Propensity, sampled_propensity
from hybrid_jax.core.policies import Greedy, Policy, Rule
from hybrid_jax.families.linear.linucb import Features, LinUCB
from hybrid_jax.families.linear.regression import LinUCBState
from hybrid_jax.families.linear.spec import LinearSpec, as_columns, by_arm
from hybrid_jax.maths.arrays import Array, chunks
from hybrid_jax.maths.choice import Mask, Preference, among, aside, at
from hybrid_jax.maths.sampling import Random, normal

# A normal number is never further than this many standard deviations from its mean.
REACH = 8.0
LOG_STEP = 1 / 32
NODES = np.exp(np.arange(-16, 0, LOG_STEP))

Means = Float[Array, "*rows arms"]


class Thompson(LinUCB):
    """`LinUCB()`, with a draw of θ in place of its upper bounds."""

    explores_by_sampling, numpy_agent = True, LinUCB.numpy_agent

    def explore(
        self, spec: LinearSpec, state: LinUCBState, rule: Rule, key: PRNGKeyArray
    ) -> tuple[Policy, LinUCBState]:
        if rule != "optimism":
            return super().explore(spec, state, rule, key)
        return Greedy(lambda features: self.draw(spec, state, features, key)), state

    def draw(
        self, spec: LinearSpec, state: LinUCBState, features: Features, random: Random
    ) -> Means:
        """Mean rewards from the posterior, each row under its own θ."""
        if not spec.disjoint:
            return self.regression.draw(state, features, functools.partial(normal, random))
        # Arms are independent, so drawing φᵀθ directly saves a factorisation for each.
        mean, error = self.marginals(state, features)
        return mean + error * normal(random, mean.shape)

    def marginals(self, state: LinUCBState, features: Features) -> tuple[Means, Means]:
        """The posterior mean and standard deviation of each arm's mean reward."""
        mean, error = self.regression.marginals(state, as_columns(features))
        return by_arm(mean, features), by_arm(error, features)

    def live_explore(
        self, spec: LinearSpec, state: LinUCBState, contexts: Features, rng: np.random.Generator
    ) -> tuple[Preference, Propensity]:
        drawn = Preference(self.draw(spec, state, contexts, rng))
        width = max(spec.n_arms, spec.n_features)

        def integrated(available: Mask, picks: Array) -> Array:
            mean, error = self.marginals(state, contexts)
            mean, parts = among(mean, available), chunks(len(picks), len(NODES) * width)
            return np.concatenate([chance_of_highest(mean[x], error[x], picks[x]) for x in parts])

        def sampled(available: Mask, picks: Array) -> Array:
            """Arms that share θ are correlated, and no integral of one variable serves."""
            random = aside(rng)

            def others(rows: slice) -> Means:
                own = contexts[rows, None]
                copies = np.broadcast_to(own, (len(own), DRAWS - 1, *own.shape[2:]))
                return self.draw(spec, state, copies, random)

            return sampled_propensity(drawn, others, width)(available, picks)

        return drawn, integrated if spec.disjoint else sampled


def chance_of_highest(
    mean: Float[np.ndarray, "rows arms"],
    error: Float[np.ndarray, "rows arms"],
    picks: Int[np.ndarray, " rows"],
) -> Float[np.ndarray, " rows"]:
    """For independent normals, ∫ the pick's density × the others' distribution functions.

    The integrand is 0 below the highest of the arms' lower ends. An arm can then change it quickly
    only within its own width of that point, so nodes spaced geometrically from there resolve every
    arm, however much their widths differ.

    >>> chance_of_highest(np.array([[0.0, 1.0]]), np.array([[1.0, 0.0]]), np.array([0])).round(5)
    array([0.15866])
    """
    # Exact ties, as at a context of zeros, become equal shares.
    error = np.maximum(error, 1e-150)
    lead, own = mean - at(mean, picks)[:, None], at(error, picks)[:, None]
    low = (lead - REACH * error).max(axis=1, keepdims=True)
    offsets = np.maximum(REACH * own - low, 0) * NODES
    lead[np.arange(len(picks)), picks] = -np.inf
    with np.errstate(over="ignore"):
        beaten = ndtr(((low - lead)[..., None] + offsets[:, None]) / error[..., None]).prod(axis=1)
        density = np.exp(-(((low + offsets) / own) ** 2) / 2) / (own * np.sqrt(2 * np.pi))
    return np.minimum((density * beaten * offsets).sum(axis=1) * LOG_STEP, 1)
