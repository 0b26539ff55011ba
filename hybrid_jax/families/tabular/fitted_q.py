"""Fitted Q-iteration in a table."""

from jaxtyping import Float

from hybrid_jax.core.policies import Rule
from hybrid_jax.families.tabular.bounds import Plan, mean_reward, plan, return_range, with_future
from hybrid_jax.families.tabular.sizes import MDPSizes
from hybrid_jax.families.tabular.ucbvi import UCBVI, UCBVIState
from hybrid_jax.maths.arrays import Array, Scalar, namespace


class FittedQ(UCBVI):
    """Greedy in the empirical model. What the data never show is worth the least that it can be."""

    beta: float | None = 0.0

    def estimate(self, spec: MDPSizes, state: UCBVIState) -> Float[Array, "h states actions"]:
        return self.plan(spec, state, "optimism").action_values

    def plan(self, spec: MDPSizes, state: UCBVIState, rule: Rule) -> Plan:
        def pair_values(step: Scalar, future: Array) -> Array:
            here, now = state.pooled.at_step(step), mean_reward(spec, state.pooled, step)
            first = spec.reward_range[0] if spec.rewards is None else now
            untried = first + return_range(spec, step + 1)[0]
            return namespace(now).where(here.visits > 0, with_future(now, here, future), untried)

        return plan(spec, pair_values, None if rule == "pessimism" else state.values)
