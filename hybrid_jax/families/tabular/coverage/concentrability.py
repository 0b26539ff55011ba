"""How well a log covers the policies of a tabular MDP."""

import numpy as np
from jaxtyping import Bool, Float

from hybrid_jax.core.truth import PerAction, ratio
from hybrid_jax.families.tabular.known import KnownMDP, variance
from hybrid_jax.maths.planning import stage_of

# Monte Carlo holds so many counts at a time. By default it draws about `DEFAULT_COUNTS` in all.
BATCH_COUNTS = 2**20
DEFAULT_COUNTS = 2**25
# A spread of values below this fraction of the largest return is rounding error.
ROUNDING = 1e-12


class TabularCoverage:
    """The log's visits, and what they leave unknown.

    Attributes:
        logged: d^ρ by stage.
        live: The states in which an episode is still going.
        needs_data: Where a step's worth has to be learned. With known rewards the last need not.
    """

    def __init__(self, truth: KnownMDP, behavior: PerAction) -> None:
        spec = truth.spec
        transitions = truth.transitions / truth.transitions.sum(axis=-1, keepdims=True)
        self.truth, self.behavior = truth.replace(transitions=transitions), behavior
        self.known_rewards = spec.rewards is not None
        self.live = self.truth.live_states
        has_future = (np.arange(spec.horizon) < spec.horizon - 1) & (spec.n_states > 1)
        unknown = has_future | (not self.known_rewards)
        self.needs_data = np.outer(unknown, self.live)[..., None]
        self.largest_return = spec.horizon * (abs(truth.rewards).max() or 1)
        self.logged = truth.pooled(self.truth.occupancy(behavior))
        self.own = self._squared_errors(behavior)

    def covers(self, policy: PerAction) -> Bool[np.ndarray, "*batch"]:
        """Whether the log shows every step that the policy's value depends on."""
        return ~((self.truth.occupancy(policy) > 0) & self.blind_spots()).any(axis=(-3, -2, -1))

    def blind_spots(self) -> Bool[np.ndarray, "horizon states actions"]:
        return self.needs_data & (self.logged == 0)

    def influence(self, policy: PerAction) -> PerAction:
        """How far the estimate of the policy's value moves with each pair's mean outcome."""
        return self.truth.occupancy(policy)

    def costs(self, reach: PerAction, variances: PerAction) -> PerAction:
        """Numbers whose sum over a policy's visits is at least its W, given bounds on any
        policy's visits and variances."""
        return ratio(reach * variances * self.live[:, None], self.logged)

    def closed_form(self, policy: PerAction) -> Float[np.ndarray, "*batch"]:
        return np.where(self.covers(policy), self.relative(*self._squared_errors(policy)), np.inf)

    def relative(self, error: np.ndarray, from_noise: np.ndarray) -> np.ndarray:
        """W(π)/W(ρ), where 0/0 is the limit as noise in the rewards fades away."""
        own, own_from_noise = self.own
        limit = ratio(from_noise, own_from_noise) if own_from_noise > 0 else 1.0
        return np.where((error == 0) & (own == 0), limit, ratio(error, own))

    def classical(self, policy: PerAction) -> float:
        """The largest d^π/d^ρ."""
        visits = self.truth.pooled(self.truth.occupancy(policy)) * self.live[:, None]
        return float(ratio(visits, self.logged).max()) if visits.any() else 1.0

    def monte_carlo(
        self, policy: PerAction, n_offline: int, trials: int | None, random: np.random.Generator
    ) -> float:
        """Evaluate both policies in the empirical models of simulated logs."""
        truth, policies = self.truth, (policy, self.behavior)
        if not self.covers(policy):
            return np.inf
        noise = truth.noise_variance
        if self.own[0] == 0 and self._squared_errors(policy)[0] == 0:
            noise = self.live * (1e4 * ROUNDING * self.largest_return) ** 2
        counts_per_log = policy.size * len(truth.start)
        trials = trials or int(np.clip(DEFAULT_COUNTS // counts_per_log, 200, 20_000))
        batch = max(BATCH_COUNTS // truth.transitions.size, 1)
        values = [(truth.occupancy(each) * truth.rewards).sum() for each in policies]
        errors = np.zeros(2)
        for done in range(0, trials, batch):
            counts = self._draw_counts(n_offline, min(batch, trials - done), random)
            model = self._empirical_model(counts, noise, random)
            for i, each in enumerate(policies):
                errors[i] += abs(_start_values(*model, each) @ truth.start - values[i]).sum()
        return 1.0 if errors[0] == errors[1] else float(ratio(*errors) ** 2)

    def _squared_errors(self, policy: PerAction) -> tuple[np.ndarray, np.ndarray]:
        """W(π), and what reward noise of variance 1 would add to it."""
        truth = self.truth
        visits, future = self.influence(policy), truth.next_values(policy)
        if len(truth.rewards) == 1:
            # One sample serves every step, so its errors add up before they are squared.
            stakes = np.moveaxis(visits, -3, -1)[..., None, :, :, :] @ future[..., None, None, :, :]
        else:
            stakes = visits[..., None] * future[..., None, None, :]
        visits = truth.pooled(visits) * self.live[:, None]
        spread = variance(truth.transitions, stakes)
        spread = np.where(spread > (ROUNDING * self.largest_return * visits) ** 2, spread, 0)
        spread = spread + visits**2 * truth.noise_variance[:, None]
        pairs = (-3, -2, -1)
        return ratio(spread, self.logged).sum(pairs), ratio(visits**2, self.logged).sum(pairs)

    def _draw_counts(
        self, episodes: int, logs: int, random: np.random.Generator
    ) -> Float[np.ndarray, "logs stages states actions states"]:
        """Whole logs at once: the episodes in a state split over actions, then over next states."""
        counts = np.zeros((logs, *self.truth.transitions.shape))
        states = random.multinomial(episodes, self.truth.start / self.truth.start.sum(), logs)
        for h, choices in enumerate(self.behavior):
            pairs = random.multinomial(states, choices)
            moved = random.multinomial(pairs, stage_of(self.truth.transitions, h))
            counts[:, h % counts.shape[1]] += moved
            states = moved.sum(axis=(1, 2))
        return counts

    def _empirical_model(
        self, counts: np.ndarray, noise: Float[np.ndarray, "states"], random: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """As in the oracle, an unvisited pair earns 0, unless that is known, and leads anywhere."""
        visits = counts.sum(axis=-1)
        seen, n = visits > 0, np.maximum(visits, 1)
        transitions = np.where(seen[..., None], counts / n[..., None], 1 / counts.shape[-1])
        rewards = self.truth.rewards + np.sqrt(noise[:, None] / n) * random.normal(size=n.shape)
        return transitions * self.live[:, None, None], rewards * (seen | self.known_rewards)


def _start_values(
    transitions: Float[np.ndarray, "logs stages states actions states"],
    rewards: Float[np.ndarray, "logs stages states actions"],
    policy: PerAction,
) -> Float[np.ndarray, "logs states"]:
    values = np.zeros((len(rewards), policy.shape[1]))
    for h in reversed(range(len(policy))):
        stage = h % rewards.shape[1]
        future = np.einsum("lsat,lt->lsa", transitions[:, stage], values)
        values = ((rewards[:, stage] + future) * policy[h]).sum(axis=-1)
    return values
