"""Signs that a model does not suit a bandit log."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from hybrid_jax.auditing import limits
from hybrid_jax.auditing.fit.case import Diagnosis
from hybrid_jax.auditing.fit.models import estimates
from hybrid_jax.auditing.phrases import number, sentence
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.data.bandit_log import BanditLog
from hybrid_jax.families.linear import diagnostics
from hybrid_jax.live.learner import Learner
from hybrid_jax.maths.tails import has_heavy_tail
from hybrid_jax.support.checks import listing

DRIFT = (
    "What the arms earn keeps changing, even among the latest rows, so no part of the log shows "
    "what they earn now. If the rows are sorted by something other than time, add that to the "
    "context, or name the column of times."
)
HIDDEN_REASONS = (
    "One arm has different propensities in the same context, so the logger changed over time or "
    "used something else. If that also affects rewards, add it to the context: without it, only "
    "the held-out figures can be trusted."
)
HEAVY_TAILS = "The rewards have a heavier tail than the simulated ones, so real regret may be more."


def diagnose(log: BanditLog, learner: Learner, model: str, drifts: bool) -> Diagnosis:
    if len(log) < limits.FEWEST_EPISODES:
        return Diagnosis((), (), ())
    # Only the first features are tested in pairs, so their contents must decide which those are.
    features = log.features()
    links = abs((log.rewards - log.rewards.mean()) @ features) / (features.std(axis=0) + 1e-300)
    order = np.argsort(-links * (np.ptp(features, axis=0) > 0))
    is_line = model == "linear" and log.arm_features is None
    fitted = 0 if is_line else estimates(learner.agent, log)
    fit = diagnostics.LeastSquares.of(features[:, order], log.actions, log.rewards, fitted)
    curved = _columns_of(log, order[fit.curved_features()])
    misfit = [_not_linear(curved, model)] * bool(curved) + [DRIFT] * drifts

    # The rows have just been tested, so the oracle is asked only about its state.
    none = Trajectory.pulls(log.pulled(slice(0)), log.actions[:0], log.rewards[:0])
    own = [*learner.oracle.doubts(learner.spec, learner.state, none)]
    is_heavy = not curved and has_heavy_tail(log.rewards) and fit.has_heavy_residuals()
    warnings = [*map(sentence, own + [diagnostics.HEAVY_TAILS] * is_heavy)]
    warnings += [HIDDEN_REASONS] * _has_hidden_reasons(log)
    warnings += _of_origin(log, learner)
    return Diagnosis(tuple(misfit), tuple(warnings), (HEAVY_TAILS,) * is_heavy, drifts)


def _columns_of(log: BanditLog, features: np.ndarray) -> list[str]:
    """A level's own name may be somebody's, so its column stands for it."""
    names = {log.encoding.names[feature] for feature in features}
    return [
        column.name
        for column in log.encoding.columns
        if any(name == column.name or name.startswith(f"{column.name}=") for name in names)
    ]


def _not_linear(columns: list[str], model: str) -> str:
    fault = "Rewards are not linear" if model == "linear" else f"The {model} model misses a pattern"
    return (
        f"{fault} in {listing(columns, 5)}, so the learner's bounds are too narrow "
        "and the forecast is too hopeful. Cut a curved column into ranges and read them as "
        "categories, or add the product of columns that act together."
    )


def _of_origin(log: BanditLog, learner: Learner) -> Iterator[str]:
    # Past this, a fixed ridge's pull towards 0 outweighs the standard error of an arm's mean.
    mean, spread = log.rewards.mean(), log.rewards.std()
    far = spread * np.sqrt(max(len(log) / len(log.arms), limits.FEWEST_EPISODES))
    if learner.oracle.traits.ridge and abs(mean) > far > 0:
        yield (
            f"Rewards average {number(mean)} and vary by only {number(spread)}. This oracle's "
            "ridge pulls its estimates towards 0, which blurs them: subtract the average first."
        )


def _has_hidden_reasons(log: BanditLog) -> bool:
    """Whether rows alike in all that was logged differ in propensity, by more than rounding."""
    if log.propensities is None or log.times is not None or log.arm_table is not None:
        return False
    menus = [] if log.menus is None else [log.menus.marks]
    alike = pd.Series(log.propensities).groupby([log.actions, *log.numbers.T, *log.codes.T, *menus])
    return bool((alike.max() > 1.25 * alike.min()).any())
