"""Two of the parts of a bandit oracle: a fit and a width rule. `memory` has the third.

    learning:  rows ─→ Memory ─→ Fit ─→ stats
    choosing:  stats ─→ Fit ─→ Width ─→ Bounds

A part holds settings alone. What a fit has learned is its `stats`, which it takes and gives.
Every fit comes down to a ridge regression in coordinates of its own, so a memory can weigh the
sums of any. All parts work in NumPy and in JAX.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from types import ModuleType
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np
from jaxtyping import Float, Int

from hybrid_jax.core.components import Component
from hybrid_jax.core.oracle import Faults
from hybrid_jax.core.policies import Bounds, Rule
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.families.linear.bandit_totals import BanditTotals
from hybrid_jax.families.linear.moments import Moments
from hybrid_jax.families.linear.ridge import Ridge, leverage, refit
from hybrid_jax.families.linear.sizes import BanditSizes, Values
from hybrid_jax.maths.arrays import Array, Scalar, namespace
from hybrid_jax.maths.products import Columns, block, diagonal, quadratic_form
from hybrid_jax.maths.sums import Sum

StatsT = TypeVar("StatsT")

ILL_CONDITIONED = (
    "the features are too nearly collinear for this precision: "
    'pass dtype="float64", rescale the features, or raise ridge'
)


class DesignMatrix(NamedTuple):
    """Features as a fit's regression reads them, and their leverages if those are at hand."""

    columns: Float[Array, "p n"]
    known_leverage: Values = None

    def leverage(self, stats: Ridge) -> Values:
        return leverage(stats, self.columns) if self.known_leverage is None else self.known_leverage


class Prediction(NamedTuple):
    """A fit's posterior at some features, in the fit's own units.

    Attributes:
        variance: That of `mean`.
        neglect: The leverage over that of the average row. It grows while an arm goes unplayed.
        freedom: The degrees of freedom behind the noise, or None if that is known.
        leverage, slopes: Below and above the mean, the variance grows at their product.
        unexplained: More variance, which no row can lower.
    """

    mean: Values
    variance: Values
    neglect: Values
    freedom: Scalar = None
    leverage: Values = 0.0
    slopes: tuple[Scalar, Scalar] | None = None
    unexplained: Values = None


class Fit(Component, ABC, Generic[StatsT]):
    """A model of the mean rewards. `StatsT` is what it has learned."""

    #: Evidence against a log is divided by this, if the model's likelihood is only roughly normal.
    roughness: ClassVar[float] = 1.0

    # Learning

    @abstractmethod
    def init(self, spec: BanditSizes, xp: ModuleType) -> StatsT: ...

    @abstractmethod
    def absorb(
        self, stats: StatsT, steps: Trajectory, weights: Float[Array, "rows"] = None
    ) -> StatsT:
        """Add rows to the sums. The solution is out of date until `refit`."""

    @abstractmethod
    def refit(self, stats: StatsT) -> StatsT: ...

    @abstractmethod
    def update(self, stats: StatsT, pull: Trajectory) -> StatsT:
        """Add one row, and keep the solution current."""

    @abstractmethod
    def enlarged(self, stats: StatsT, larger: BanditSizes) -> StatsT:
        """The same sums with more arms or features, ready for `refit`."""

    def faults(self, stats: StatsT) -> Faults:
        return {ILL_CONDITIONED: is_ill_conditioned(*self.regression(stats))}

    # The ridge regression behind it

    @abstractmethod
    def regression(self, stats: StatsT) -> tuple[Ridge, Float[Array, "p"]]:
        """The ridge regression behind it, and the diagonal of its penalty."""

    @abstractmethod
    def with_regression(self, stats: StatsT, regression: Ridge) -> StatsT: ...

    def sums(self, stats: StatsT) -> Moments:
        return self.regression(stats)[0].moments.value

    def with_sums(self, stats: StatsT, sums: Moments, rows: Array = None) -> StatsT:
        own, zeros = self.regression(stats)[0], namespace(sums).zeros_like(sums)
        own = own._replace(moments=Sum(sums, zeros), rows=own.rows if rows is None else rows)
        return self.with_regression(stats, own)

    @abstractmethod
    def noise(self, stats: StatsT) -> Float[Array, "models 1"] | Scalar:
        """The variance of that regression's residuals."""

    def design(self, stats: StatsT, features: Columns) -> Float[Array, "p n"]:
        """Features as that regression reads them."""
        return features

    def covariance(self, stats: StatsT, some: Int[Array, "k"] = None) -> Float[Array, "models p p"]:
        """Of that regression's θ, or of some of its entries."""
        inverse = self.regression(stats)[0].inverse
        inverse = inverse if some is None else block(inverse, some)
        return namespace(inverse).reshape(self.noise(stats), (-1, 1, 1)) * inverse

    # Predicting

    @abstractmethod
    def predict(self, stats: StatsT, design: DesignMatrix) -> Prediction: ...

    @abstractmethod
    def bounds(
        self, stats: StatsT, mean: Values, below: Values, above: Values, cap: Scalar
    ) -> Bounds:
        """A mean and its widths in the rewards' units, with no width above `cap`."""

    def ranking(self, stats: StatsT, found: Bounds, rule: Rule) -> Array:
        """Scores that put the arms in the order of a rule."""
        return found.score(rule)

    def known_range(self, stats: StatsT) -> tuple[Scalar, Scalar]:
        """What it knows the mean rewards to lie within."""
        return -np.inf, np.inf

    def left_out_errors(self, stats: StatsT, steps: Trajectory) -> Float[Array, "rows"]:
        """The error in each of its own rows, had it been fitted to the others alone."""
        own, design = self.regression(stats)[0], self.design(stats, steps.observation.T)
        mean, leverage = own_predictions(own, design, steps.action)
        estimate = self.bounds(stats, mean, 0.0, 0.0, None).estimate
        return (steps.reward - estimate) / namespace(mean).maximum(1 - leverage, 1e-3)

    def warnings(self, stats: StatsT) -> Iterator[str]:
        """What its predictions had to assume."""
        return iter(())

    # For a memory, which reweighs its sums

    def coordinates(self, stats: StatsT) -> Any:
        """What its sums are relative to."""
        return None

    def rebased(self, sums: Moments, coordinates: Any, stats: StatsT) -> Moments:
        """Sums in some earlier coordinates, as they would be in those of this fit."""
        return sums

    def decayed(self, stats: StatsT, kept: Scalar) -> StatsT:
        """With the weight of every row multiplied by `kept`."""
        return self.with_sums(stats, kept * self.sums(stats))

    def without_rows(self, stats: StatsT) -> StatsT:
        """The same fit, from sums alone."""
        return stats

    # For merging live learners, in NumPy

    def totals(self, stats: StatsT) -> BanditTotals:
        """Its sums as one part, with their coordinates."""
        return BanditTotals(
            self.sums(stats)[None], np.array([self.regression(stats)[0].rows], float)
        )

    def aligned_with(self, stats: StatsT, totals: BanditTotals) -> StatsT:
        """With coordinates that suit the rows behind a copy's totals too."""
        return stats

    def rebased_totals(
        self, stats: StatsT, totals: BanditTotals
    ) -> Float[Array, "parts models p p"]:
        """The sums of a copy, in the coordinates of this fit."""
        return totals.sums

    # For shortcuts, which reuse earlier work

    def solved_at(self, stats: StatsT) -> Int[Array, ""] | None:
        """A number that stays while `update` makes rank-one changes alone, if there is one."""
        return None

    def lag(self, stats: StatsT) -> float:
        """In NumPy, how far `refit` could move a `ranking`, if that is cheap to find out."""
        return 0.0


class Width(Component, ABC):
    """How far a mean may lie from its estimate."""

    @abstractmethod
    def around(self, fit: Fit, stats: Any, design: DesignMatrix) -> tuple[Values, Values, Values]:
        """The estimate, and the widths below and above it, in the fit's units."""

    def optimism(self, fit: Fit, stats: Any, design: DesignMatrix) -> Values:
        """What an oracle explores by: as a rule, the upper bound."""
        mean, _, above = self.around(fit, stats, design)
        return mean + above


class State(NamedTuple):
    """The state of every composed oracle.

    Attributes:
        pooled: The fit to all data.
        online: Under a number for `max_bias`, the fit to online data alone.
        weights: Under `half_life` or `max_bias="learn"`, what the rows now weigh.
    """

    pooled: Any
    online: Any = None
    weights: Any = None


def own_predictions(
    stats: Ridge, design: Float[Array, "p rows"], arms: Int[Array, "rows"]
) -> tuple[Float[Array, "rows"], Float[Array, "rows"]]:
    """The estimate and the leverage of each row, under its own arm's model."""
    models, rows = arms % len(stats.theta), np.arange(len(arms))
    if namespace(design) is not np:
        estimates, leverages = stats.theta @ design, quadratic_form(stats.inverse, design)
        return estimates[models, rows], leverages[models, rows]
    leverage = np.empty(len(arms))
    for model in np.unique(models):
        own = models == model
        leverage[own] = quadratic_form(stats.inverse[model], design[:, own])
    return np.vecdot(stats.theta[models], design.T), leverage


def is_ill_conditioned(stats: Ridge, penalty: Array) -> Array:
    # Λᵢᵢ·(Λ⁻¹)ᵢᵢ is at least 1, and is the factor by which rounding errors grow.
    inflation = (diagonal(stats.gram) + penalty) * diagonal(stats.inverse)
    return ~((inflation > 0.5) & (inflation * np.finfo(inflation.dtype).eps < 0.25)).all()


def solved(stats: Ridge, penalty: Array) -> Ridge:
    """`refit`. In NumPy, where it can raise, it refuses what it cannot solve."""
    stats = refit(stats, penalty)
    if type(stats.theta) is np.ndarray and is_ill_conditioned(stats, penalty):
        raise np.linalg.LinAlgError
    return stats
