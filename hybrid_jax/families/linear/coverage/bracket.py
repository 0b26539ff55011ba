"""The two ends of the concentrability bracket, for a linear bandit.

C is ‖φ̄‖² in whitened coordinates, over a constant. That is convex in the policy, so stepping to
the policy that goes furthest along the current φ̄ never lowers it.
"""

import numpy as np
from jaxtyping import Float, Int

from hybrid_jax.core.truth import PerAction, ratio
from hybrid_jax.families.linear.coverage.concentrability import LinearCoverage

Arms = Int[np.ndarray, "contexts"]

STARTS = 24
MAX_STEPS = 30
BISECTIONS = 12


def bound(log: LinearCoverage) -> float:
    """The lesser of two bounds: the triangle inequality, and E[(π/ρ)²] by Cauchy–Schwarz."""
    if log.uncovered().any():
        return np.inf
    with np.errstate(over="ignore"):
        triangle = np.sqrt(_squared_lengths(log)).max(axis=1).mean() ** 2
    weights = ratio(1.0, log.behavior.min(axis=1)).mean()
    return 1.0 if triangle == 0 else float(ratio(min(triangle, weights), log.own))


def search(log: LinearCoverage, epsilon: float, random: np.random.Generator) -> float | None:
    """The largest C found among policies with a gap of at least ε, or None if there are none."""
    loss = log.truth.losses
    worst = loss.argmax(axis=1)
    if _gap(loss, worst) < epsilon:
        return None
    best = log.closed_form(_table(log, _worst_uncovered(log, loss, epsilon)))
    if np.isinf(best):
        return best

    lengths = _squared_lengths(log)
    starts = [worst, _furthest(lengths, loss, epsilon)]
    # The log's weakest directions are those of the longest rows. Random ones stand for the rest.
    rows = log.truth.by_model(lengths)
    for index in np.argsort(rows.max(axis=1))[::-1][: STARTS // 2]:
        for row in np.argsort(rows[index])[::-1][: max(STARTS // 2 // len(rows), 1)]:
            direction = np.zeros_like(log.whitened[:, 0])
            direction[index] = log.whitened[index, row]
            starts.append(_furthest(_along(log, direction), loss, epsilon))
    for direction in random.normal(size=(STARTS // 2, *log.whitened[:, 0].shape)):
        starts.append(_furthest(_along(log, direction), loss, epsilon))

    with np.errstate(over="ignore", invalid="ignore"):
        climbed = [_climb(log, arms, lengths, epsilon) for arms in starts]
    return max(best, *(log.closed_form(_table(log, arms)) for arms in climbed))


def _climb(log: LinearCoverage, arms: Arms, lengths: PerAction, epsilon: float) -> Arms:
    """Change all contexts at once while that helps, and otherwise the one that helps most."""
    loss, contexts = log.truth.losses, np.arange(len(arms))
    mean = log.mean_feature(_table(log, arms))
    for _ in range(MAX_STEPS):
        along = _along(log, mean)
        proposal = _furthest(along, loss, epsilon)
        if along[contexts, proposal].sum() <= along[contexts, arms].sum():
            proposal = _best_swap(log, arms, along, lengths, epsilon)
        moved = log.mean_feature(_table(log, proposal))
        if not (moved**2).sum() > (1 + 1e-4) * (mean**2).sum() or _gap(loss, proposal) < epsilon:
            break
        arms, mean = proposal, moved
    return arms


def _furthest(scores: PerAction, loss: PerAction, epsilon: float) -> Arms:
    """The top-scoring arms, with as little reward for loss as it takes to reach a gap of ε."""
    arms = scores.argmax(axis=1)
    if _gap(loss, arms) >= epsilon:
        return arms
    scores = np.nan_to_num(scores)
    scores, scaled = scores / (abs(scores).max() or 1), loss / loss.max()
    arms, low, high = loss.argmax(axis=1), 0.0, 1.0
    for _ in range(BISECTIONS):
        fraction = (low + high) / 2
        trial = ((1 - fraction) * scores + fraction * scaled).argmax(axis=1)
        if _gap(loss, trial) >= epsilon:
            arms, high = trial, fraction
        else:
            low = fraction
    return arms


def _best_swap(
    log: LinearCoverage, arms: Arms, along: PerAction, lengths: PerAction, epsilon: float
) -> Arms:
    """The best change in one context, by its exact effect on ‖φ̄‖²."""
    loss, n = log.truth.losses, len(arms)
    now = (np.arange(n)[:, None], arms[:, None])
    if len(log.whitened) == 1:
        features = log.whitened.reshape(*loss.shape, -1)
        overlap = (features * features[now]).sum(axis=-1)
    else:
        overlap = lengths * _table(log, arms)
    gain = 2 * (along - along[now]) + (lengths + lengths[now] - 2 * overlap) / n
    allowed = _gap(loss, arms) + (loss - loss[now]) / n >= epsilon
    context, arm = np.unravel_index(np.where(allowed, gain, -np.inf).argmax(), gain.shape)
    return np.where(np.arange(n) == context, arm, arms)


def _worst_uncovered(log: LinearCoverage, loss: PerAction, epsilon: float) -> Arms:
    """The worst policy that pulls an arm that the log misses, or else simply the worst."""
    worst = loss.argmax(axis=1)
    cost = np.where(_as_table(log, log.uncovered()), loss.max(axis=1)[:, None] - loss, np.inf)
    context, arm = np.unravel_index(cost.argmin(), cost.shape)
    arms = np.where(np.arange(len(worst)) == context, arm, worst)
    return arms if np.isfinite(cost.min()) and _gap(loss, arms) >= epsilon else worst


def _gap(loss: PerAction, arms: Arms) -> float:
    return loss[np.arange(len(arms)), arms].mean()


def _table(log: LinearCoverage, arms: Arms) -> PerAction:
    return (arms[:, None] == np.arange(log.behavior.shape[1])).astype(float)


def _as_table(log: LinearCoverage, rows: Float[np.ndarray, "models rows"]) -> PerAction:
    return rows.reshape(log.behavior.shape) if len(rows) == 1 else rows.T


def _along(log: LinearCoverage, direction: Float[np.ndarray, "models d"]) -> PerAction:
    return _as_table(log, (log.whitened @ direction[..., None])[..., 0])


def _squared_lengths(log: LinearCoverage) -> PerAction:
    with np.errstate(over="ignore"):
        return _as_table(log, (log.whitened**2).sum(axis=-1))
