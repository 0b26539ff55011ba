"""The ways to name a policy, each as a function from rows of a log to probabilities."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from hybrid_jax.analysis.evaluation.alignment import in_row_order
from hybrid_jax.data.bandit_log import BanditLog
from hybrid_jax.data.labels import index_labels
from hybrid_jax.support import checks
from hybrid_jax.support.checks import listing

TargetPolicy = Callable[[Int[np.ndarray, " rows"]], Float[np.ndarray, "rows arms"]]
FORMS = (
    "'uniform', an arm's label, one label a row, a dict of probabilities by arm, "
    "an [arms] or [rows, arms] table of them, or a learner"
)
LEARNED = (
    "the policy learned from rows of this log, so it would look better here than it is. Learn from "
    "one part, as in Learner.from_log(log.take(slice(0, None, 2))), and evaluate on the other"
)


def as_target_policy(policy: Any, log: BanditLog) -> TargetPolicy:
    """Check `policy` against the log. Columns follow `log.arms`, whatever was on offer."""
    if hasattr(learner := getattr(policy, "__self__", policy), "recommend"):
        if hasattr(learner, "has_learned_from") and learner.has_learned_from(log):
            raise ValueError(LEARNED)
        choose = policy.recommend if learner is policy else policy
        # A learner encodes a log's raw contexts with its own scales and categories.
        return lambda rows: _surely(_positions(choose(log.take(rows)), log), len(log.arms))
    if isinstance(policy, pd.Series) and _is_by_arm(policy, log):
        policy = policy.to_frame().T
    if isinstance(policy, pd.Series | pd.DataFrame) and len(policy) > 1:
        policy = in_row_order(policy, log.index, len(log))
    return _from_table(policy, log)


def _is_by_arm(policy: pd.Series, log: BanditLog) -> bool:
    return len(policy) <= min(len(log.arms), len(log) - 1)


def _from_table(policy: Any, log: BanditLog) -> TargetPolicy:
    n_rows, n_arms = len(log), len(log.arms)
    if isinstance(policy, str) and policy == "uniform":
        if "uniform" in log.arms:
            raise ValueError("policy='uniform' is also an arm of this log: pass a dict by arm")
        policy = np.full((1, n_arms), 1 / n_arms)
    elif isinstance(policy, str | int | np.integer):
        policy = _surely(_positions([policy], log), n_arms)
    elif isinstance(policy, Mapping):
        policy = _in_arm_order(pd.DataFrame([list(policy.values())], columns=list(policy)), log)
    elif isinstance(policy, pd.DataFrame):
        policy = _in_arm_order(policy, log)
    elif isinstance(policy, list | tuple):
        policy = np.array(policy, dtype=object)
    elif not hasattr(policy, "dtype"):
        raise TypeError(f"policy must be {FORMS}, not {type(policy).__name__}")

    if policy.shape == (n_rows,):
        chosen = _positions(policy, log)
        return lambda rows: _surely(chosen[rows], n_arms)
    if policy.shape not in ((n_rows, n_arms), (1, n_arms), (n_arms,)):
        raise ValueError(
            f"policy must be {FORMS}. The log has {n_rows:,} rows and {n_arms:,} arms, "
            f"but policy has shape {list(policy.shape)}"
        )
    table = np.broadcast_to(checks.probabilities("policy", policy), (n_rows, n_arms))
    return lambda rows: table[rows]


def _positions(labels: object, log: BanditLog) -> Int[np.ndarray, " rows"]:
    return index_labels("policy", labels, log.arms)[1]


def _surely(chosen: Int[np.ndarray, " rows"], n_arms: int) -> Float[np.ndarray, "rows arms"]:
    return (chosen[:, None] == np.arange(n_arms)).astype(float)


def _in_arm_order(table: pd.DataFrame, log: BanditLog) -> Float[np.ndarray, "rows arms"]:
    """Probabilities under columns named for arms. An arm that is left out has none."""
    if table.columns.has_duplicates or not set(table.columns) <= set(log.arms):
        raise ValueError(
            f"policy must name arms of the log ({listing(log.arms)}), each once, "
            f"not {listing(table.columns)}"
        )
    return table.reindex(columns=list(log.arms), fill_value=0.0).to_numpy()
