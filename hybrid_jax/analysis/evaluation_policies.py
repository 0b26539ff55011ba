"""The ways to name a policy, each as a function from rows of a log to probabilities."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from hybrid_jax import checks
from hybrid_jax.logs.labels import index_labels
from hybrid_jax.logs.log import BanditLog
from hybrid_jax.tables.names import listing

Probabilities = Callable[[Int[np.ndarray, " rows"]], Float[np.ndarray, "rows arms"]]
FORMS = "'uniform', an arm's label, one label a row, a [rows, arms] table or a learner"


def as_probabilities(policy: Any, log: BanditLog) -> Probabilities:
    """Check `policy` against the log. Columns of the result follow `log.arms`."""
    n_rows, n_arms = len(log), len(log.arms)
    if hasattr(policy, "recommend"):
        learner = copy.deepcopy(policy)  # breaking ties must not move the caller's random stream
        return lambda rows: np.eye(n_arms)[
            _positions(learner.recommend(_contexts(learner, log, rows)), log)
        ]
    if isinstance(policy, str) and policy == "uniform":
        if "uniform" in log.arms:
            raise ValueError("policy='uniform' is also an arm of this log: pass labels or a table")
        policy = np.full((1, n_arms), 1 / n_arms)
    elif isinstance(policy, str | int | np.integer):
        policy = np.eye(n_arms)[_positions([policy], log)]
    elif isinstance(policy, pd.DataFrame):
        policy = _in_arm_order(policy, log)
    elif not hasattr(policy, "dtype"):
        if not isinstance(policy, list | tuple):
            raise TypeError(f"policy must be {FORMS}, not {type(policy).__name__}")
        policy = np.array(policy, dtype=object)

    if policy.shape == (n_rows,):
        chosen = _positions(policy, log)
        return lambda rows: np.eye(n_arms)[chosen[rows]]
    if policy.shape not in ((n_rows, n_arms), (1, n_arms)):
        raise ValueError(
            f"policy must be {FORMS}. The log has {n_rows:,} rows and {n_arms:,} arms, "
            f"but policy has shape {list(policy.shape)}"
        )
    table = np.broadcast_to(checks.probabilities("policy", policy), (n_rows, n_arms))
    return lambda rows: table[rows]


def _positions(labels: Any, log: BanditLog) -> Int[np.ndarray, " rows"]:
    return index_labels("policy", labels, log.arms)[1]


def _in_arm_order(table: pd.DataFrame, log: BanditLog) -> Float[np.ndarray, "rows arms"]:
    if len(table.columns) != len(log.arms) or set(table.columns) != set(log.arms):
        raise ValueError(
            f"policy's columns must be the log's arms, {listing(log.arms)}, "
            f"not {listing(table.columns)}"
        )
    return table[list(log.arms)].to_numpy()


def _contexts(learner: Any, log: BanditLog, rows: Int[np.ndarray, " rows"]) -> Any:
    """Raw columns for a learner from a log, whose scales and categories are not this log's."""
    if getattr(learner, "encoding", None) is not None:
        return log.contexts(rows)
    if not log.encoding.categories and learner.n_features == len(log.encoding.numbers):
        return log.numbers[rows]
    return log.features(rows)
