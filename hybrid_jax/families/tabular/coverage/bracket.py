"""The two ends of the concentrability bracket, for a tabular MDP."""

import numpy as np
from jaxtyping import Float, Int

from hybrid_jax.core.truth import PerAction, ratio
from hybrid_jax.families.tabular.coverage.concentrability import ROUNDING, TabularCoverage
from hybrid_jax.families.tabular.known import KnownMDP, variance
from hybrid_jax.maths.planning import optimal_plan, stage_of

Actions = Int[np.ndarray, "*batch horizon states"]

RANDOM_STARTS = 8
MAX_STEPS = 40
# Each step of the search tries as many changes as fit in so many table entries, and the whole
# search stops near the second number.
STEP_ENTRIES = 2**20
SEARCH_ENTRIES = 2**25


def bound(log: TabularCoverage) -> float:
    """Bound one factor d^π of W, and each variance, over all policies. What is left is linear in
    d^π, so planning finds its maximum."""
    truth, reach = log.truth, _most_reach(log.truth)[..., None]
    if (log.blind_spots() & (reach > 0)).any():
        return np.inf
    if len(truth.rewards) == 1:
        reach = (reach > 0) * np.minimum(reach.sum(axis=0), len(reach))

    def largest(variances: PerAction) -> np.ndarray:
        terms = log.costs(reach, variances)
        if np.isinf(terms).any():
            return np.array(np.inf)
        return truth.start @ optimal_plan(truth.transitions, terms, len(terms))[1][0].max(axis=-1)

    return float(log.relative(largest(_most_variance(log)), largest(np.ones(log.behavior.shape))))


def search(log: TabularCoverage, epsilon: float, random: np.random.Generator) -> float | None:
    """The largest C found among policies with a gap of at least ε, or None if there are none."""
    truth, loss = log.truth, log.truth.losses
    horizon, n_states, n_actions = loss.shape

    def score(actions: Actions) -> np.ndarray:
        policies = (actions[..., None] == np.arange(n_actions)).astype(float)
        gaps = (truth.occupancy(policies) * loss).sum(axis=(-3, -2, -1))
        return np.where(gaps >= epsilon, log.closed_form(policies), -1)

    def best_for(rewards: PerAction) -> Actions:
        return optimal_plan(truth.transitions, rewards, horizon)[0]

    worst = best_for(loss)
    if (best := float(score(worst))) < 0:
        return None

    rarity = log.needs_data * np.minimum(ratio(1.0, log.logged), 1e100)
    starts = [best_for(rarity * _most_variance(log)), best_for(rarity), worst]
    starts += list(random.integers(n_actions, size=(RANDOM_STARTS, horizon, n_states)))
    entries = loss.size * n_states
    batch = min(max(STEP_ENTRIES // entries, 1), loss.size)
    steps_left = max(SEARCH_ENTRIES // (batch * entries), 3)
    for actions in starts:
        if steps_left <= 0 or np.isinf(best):
            break
        value = float(score(actions))
        for _ in range(min(MAX_STEPS, steps_left)):
            steps_left -= 1
            changes = np.unravel_index(random.permutation(loss.size)[:batch], loss.shape)
            neighbours = np.repeat(actions[None], batch, axis=0)
            neighbours[np.arange(batch), *changes[:2]] = changes[2]
            scores = score(neighbours)
            if scores.max() > value:
                actions, value = neighbours[scores.argmax()], float(scores.max())
            elif batch == loss.size or value < 0:
                break
        best = max(best, value)
    return best


def _most_reach(truth: KnownMDP) -> Float[np.ndarray, "horizon states"]:
    """A bound on the probability that any policy is in a state at a step."""
    reach = [truth.start]
    for h in range(len(truth.action_values) - 1):
        model = stage_of(truth.transitions, h).max(axis=1)
        reach.append(np.minimum(reach[-1] @ model, model[reach[-1] > 0].max(axis=0)))
    return np.stack(reach)


def _most_variance(log: TabularCoverage) -> PerAction:
    """A bound on Var[r + V(s′)], for any V between the worst policy's and the best one's."""
    truth, horizon = log.truth, len(log.behavior)
    high = truth.action_values.max(axis=-1)
    low = -optimal_plan(truth.transitions, -truth.rewards, horizon)[1].max(axis=-1)
    variances = np.zeros(log.behavior.shape)
    for h in range(horizon - 1):
        model = stage_of(truth.transitions, h)
        middle, radius = (high[h + 1] + low[h + 1]) / 2, abs(high[h + 1] - low[h + 1]) / 2
        # A variance is at most the mean square about any centre. The triangle inequality is
        # looser as a rule, but gives 0 for a deterministic transition.
        furthest = abs(middle - (model @ middle)[..., None]) + radius
        triangle = np.sqrt(variance(model, middle)) + np.sqrt(model * (1 - model)) @ radius
        variances[h] = np.minimum((model * furthest**2).sum(axis=-1), triangle**2)
    variances[variances <= (ROUNDING * log.largest_return) ** 2] = 0
    return variances + truth.noise_variance[:, None]
