"""What a fitted model says of a bandit log's rows, where no propensity speaks for them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from jaxtyping import Float
from scipy import special

from hybrid_jax.agents.compiled_agent import make_agent
from hybrid_jax.analysis.evaluation.partitions import partitions
from hybrid_jax.analysis.evaluation.weighing import batches, pulls
from hybrid_jax.auditing.findings import CONFIDENCE, Range
from hybrid_jax.core.agent import Agent
from hybrid_jax.core.oracle import Oracle
from hybrid_jax.data.bandit_log import BanditLog
from hybrid_jax.families.linear.sizes import as_columns
from hybrid_jax.families.linear.spec import LinearSpec
from hybrid_jax.maths.arrays import chunks
from hybrid_jax.maths.choice import at
from hybrid_jax.support.checks import listing

# An arm is avoided in a set of contexts if it has hardly any of so many rows that were expected.
EXPECTED_ROWS, FEW_ROWS = 15, 5
MOST_AVOIDED = 0.05  # of a policy's decisions

Policy = Float[np.ndarray, "rows arms"]


def fitted(oracle: Oracle, log: BanditLog) -> Agent:
    agent = make_agent(oracle, LinearSpec.of_log(log))
    agent.learn((pulls(log, rows) for rows in batches(log, np.arange(len(log)))), offline=True)
    return agent


def estimates(agent: Agent, log: BanditLog) -> Float[np.ndarray, " rows"]:
    """Of each row's own arm."""
    parts = chunks(len(log), agent.row_entries)
    return np.concatenate([at(agent.estimates(log.offers(x)), log.actions[x]) for x in parts])


def modelled_value(model: Any, log: BanditLog, policy: Policy) -> Range:
    """A policy's value under a `Composed` oracle's fit to these rows, by the delta method."""
    agent = fitted(model, log)
    fit, state = model.fit, agent.state.pooled
    theta, values = fit.regression(state)[0].theta, []
    gradient = np.zeros_like(theta)
    for rows in chunks(len(log), agent.row_entries):
        design = fit.design(state, as_columns(log.offers(rows)))
        means = (theta @ design + step for step in (0, 1e-4))
        low, high = (fit.bounds(state, mean, 0.0, 0.0, None).estimate for mean in means)
        weights = policy[rows].reshape(-1, len(theta)).T
        gradient += (weights * (high - low) / 1e-4) @ design.T / len(log)
        values.append((weights * low).T.reshape(-1, len(log.arms)).sum(axis=1))
    earned = np.concatenate(values)
    # The contexts are themselves a sample.
    variance = np.einsum("mp,mpq,mq", gradient, fit.covariance(state), gradient)
    margin = special.ndtri((1 + CONFIDENCE) / 2) * np.sqrt(variance + earned.var() / len(log))
    return Range(*(earned.mean() + margin * np.array([0, -1, 1])).tolist())


def extrapolations(log: BanditLog, policy: Policy) -> Iterator[str]:
    """A warning, if the policy takes arms in contexts where the logger avoided them."""
    worst, ones = (MOST_AVOIDED, ()), np.ones(len(log))
    for partition in partitions(log):
        rows, offered = partition.logged(log), partition.offered(log, ones)
        expected = offered * rows.sum(axis=0) / np.maximum(offered.sum(axis=0), 1)
        is_avoided = (rows < np.minimum(expected / 10, FEW_ROWS)) & (expected >= EXPECTED_ROWS)
        if is_avoided.any():
            fraction = np.vecdot(policy, is_avoided[partition.cells]).mean()
            worst = max(worst, (fraction, partition.columns))  # type: ignore[assignment]
    if worst[1]:
        yield (
            f"{worst[0]:.0%} of its decisions are of arms that the logger hardly took at such "
            f"values of {listing(worst[1])}, so the log cannot show what they would earn"
        )
