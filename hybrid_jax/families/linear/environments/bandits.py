"""What the linear bandits have in common, with features from a table or drawn anew."""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Float, Int, PRNGKeyArray

from hybrid_jax.core.behaviors import Behavior
from hybrid_jax.core.components import derived, is_built_in
from hybrid_jax.core.environment import Environment
from hybrid_jax.core.oracle import Oracle
from hybrid_jax.core.policies import Policy, Rule
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.families.linear.shortlist import Shortlist
from hybrid_jax.families.linear.spec import LinearSpec
from hybrid_jax.families.linear.truth import LinearTruth
from hybrid_jax.maths import threefry
from hybrid_jax.maths.arrays import Array, lookup, materialise, weighted_sum
from hybrid_jax.maths.sampling import (
    is_distribution,
    pick,
    random_words,
    thresholds,
    to_uniform,
)
from hybrid_jax.support import checks

ContextDraw = tuple[Int[Array, "*episodes"], Float[Array, "*episodes"]]
FeatureDraw = tuple[Float[Array, "*episodes d arms"], Float[Array, "*episodes"]]

# The gap is taken over so many table entries at a time, to keep its scratch arrays small.
GAP_BATCH_ENTRIES = 2**17


class TableBandit(Environment[LinearSpec, ContextDraw]):
    """Contexts are drawn uniformly from a table, and rewards are means plus uniform noise.

    Attributes:
        columns: The features as oracles read them, with the arms last.
        losses: How far each arm's mean is below the best. Kept apart from the means, so that
            float32 keeps small regrets exact.
    """

    columns: Float[Array, "contexts d #arms"] = derived()
    means: Float[Array, "contexts arms"] = derived()
    losses: Float[Array, "contexts arms"] = derived()
    noise_width: float = derived()

    def _tabulate(self, columns: Array, means: Array, noise: float) -> None:
        means, noise = checks.array("the mean rewards", means), checks.number("noise", noise, 0)
        self._set(columns=columns.copy(), means=means, losses=losses_of(means), noise_width=noise)

    @property
    def spec(self) -> LinearSpec:
        (_, d, columns), n_arms = self.columns.shape, self.means.shape[1]
        return LinearSpec(n_arms, d, disjoint=columns < n_arms)

    def pulled(self, context: Int[Array, ""], arm: Int[Array, ""]) -> Float[Array, "d"]:
        """The features of one arm in one context."""
        return lookup(lookup(self.columns, context).T, arm % self.columns.shape[2])

    def reward(self, mean: Float[Array, ""], noise: Float[Array, ""]) -> Float[Array, ""]:
        """A reward, given noise that is uniform on ±`noise_width`."""
        return mean + noise

    def draw(self, key: PRNGKeyArray, episodes: int) -> ContextDraw:
        context, noise = random_words(key, (episodes, 2)).T
        # The remainder favours some contexts by at most one part in 2³² / contexts.
        context = (context % len(self.means)).astype("int32")
        return context, self.noise_width * (2 * to_uniform(noise) - 1)

    def play(self, policy: Policy, draw: ContextDraw) -> tuple[Trajectory, Float[Array, ""]]:
        arm = policy(lookup(self.columns, draw[0]))
        return self._pull(arm, draw), loss_of(self.losses, (draw[0], arm))

    def follow(self, behavior: Behavior, draw: ContextDraw, key: PRNGKeyArray) -> Trajectory:
        table = thresholds(behavior.probabilities(self.means))
        return self._pull(pick(lookup(table, draw[0]), threefry.uniform(key)), draw)

    def gap(self, policy: Policy) -> Float[Array, ""]:
        return mean_loss(policy, self.columns, self.losses)

    def stochastic_gap(self, policy: Policy) -> Float[Array, ""]:
        return self.gap(policy)

    def shortcut(self, oracle: Oracle, rule: Rule) -> Shortlist | None:
        if not is_built_in(self):  # a subclass may show a policy other features than the table's
            return None
        return Shortlist.of(oracle, self.spec, self.columns, self.losses, rule)

    def truth(self) -> LinearTruth:
        return LinearTruth(self.means, self.columns.swapaxes(1, 2), self.noise_width**2 / 3)

    def _pull(self, arm: Int[Array, ""], draw: ContextDraw) -> Trajectory:
        context, noise = draw
        reward = self.reward(lookup(self.means, (context, arm)), noise)
        return Trajectory.pull(self.pulled(context, arm), arm, reward)


class ClickBandit(TableBandit):
    """A table whose rewards are 0 or 1."""

    def _tabulate(self, columns: Array, means: Array, noise: float = 1.0) -> None:
        super()._tabulate(columns, means, noise)

    def reward(self, mean: Float[Array, ""], noise: Float[Array, ""]) -> Float[Array, ""]:
        return click(mean, noise)

    def truth(self) -> LinearTruth:
        """Concentrability and design take the model to be linear in its features."""
        variance = float((self.means * (1 - self.means)).mean())
        return super().truth().replace(noise_variance=variance, reward_range=(0.0, 1.0))


class DrawnBandit(Environment[LinearSpec, FeatureDraw]):
    """`draw` gives each episode its own features and noise. The gap uses a fixed test sample."""

    theta: Float[Array, "d"]
    test_columns: Float[Array, "contexts d arms"] = derived()
    noise_variance: float = derived()

    @property
    def spec(self) -> LinearSpec:
        return LinearSpec(n_arms=self.test_columns.shape[2], n_features=len(self.theta))

    def play(self, policy: Policy, draw: FeatureDraw) -> tuple[Trajectory, Float[Array, ""]]:
        arm, means = policy(draw[0]), weighted_sum(self.theta, draw[0])
        return self._pull(arm, means, draw), loss_of(losses_of(means), (arm,))

    def follow(self, behavior: Behavior, draw: FeatureDraw, key: PRNGKeyArray) -> Trajectory:
        means = weighted_sum(self.theta, draw[0])
        arm = pick(thresholds(behavior.probabilities(means)), threefry.uniform(key))
        return self._pull(arm, means, draw)

    def gap(self, policy: Policy) -> Float[Array, ""]:
        return mean_loss(policy, self.test_columns, losses_of(self.theta @ self.test_columns))

    def stochastic_gap(self, policy: Policy) -> Float[Array, ""]:
        return self.gap(policy)

    def truth(self) -> LinearTruth:
        means = self.theta @ self.test_columns
        return LinearTruth(
            means, self.test_columns.swapaxes(1, 2), self.noise_variance, sampled=True
        )

    def _pull(self, arm: Int[Array, ""], means: Array, draw: FeatureDraw) -> Trajectory:
        columns, noise = draw
        return Trajectory.pull(columns[:, arm], arm, means[arm] + noise)


def click(probability: Float[Array, ""], noise: Float[Array, ""]) -> Float[Array, ""]:
    """1 or 0, from noise that is uniform on ±1."""
    return (noise < 2 * probability - 1).astype(float)


def losses_of(means: Float[Array, "*contexts arms"]) -> Float[Array, "*contexts arms"]:
    means = materialise(means)
    return means.max(axis=-1, keepdims=True) - means


def loss_of(losses: Array, index: tuple[Array, ...]) -> Array:
    """`losses[index]`, or NaN for an arm that does not exist, which the runner raises."""
    return jnp.asarray(losses).at[index].get(mode="fill", wrap_negative_indices=False)


def mean_loss(
    policy: Policy, columns: Float[Array, "contexts d #arms"], losses: Float[Array, "contexts arms"]
) -> Float[Array, ""]:
    """A policy's loss, averaged over a table of contexts."""
    batch = max(GAP_BATCH_ENTRIES // (columns.shape[1] * losses.shape[1]), 1)
    if batch >= len(columns):
        arms = jax.vmap(policy)(columns)
    else:
        arms = lax.map(policy, columns, batch_size=batch)
    if arms.ndim == 2:  # probabilities
        return jnp.where(is_distribution(arms), (arms * losses).sum(axis=1), jnp.nan).mean()
    return loss_of(losses, (jnp.arange(len(losses)), arms)).mean()


def unit_vectors(normal: Array) -> Array:
    """Scale each vector along the last axis to length 1."""
    return normal / (normal**2).sum(axis=-1, keepdims=True) ** 0.5
