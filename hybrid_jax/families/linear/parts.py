"""The parts of a bandit oracle: a fit, a width rule and a memory. `composed` joins them.

    rows ─→ Memory ─→ Fit ─→ Prediction ─→ Width ─→ Bounds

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

FitT = TypeVar("FitT")

ILL_CONDITIONED = (
    "the features are too nearly collinear for this precision: "
    'pass dtype="float64", rescale the features, or raise ridge'
)


class Design(NamedTuple):
    """Features as a fit's regression reads them, and their leverages if those are at hand."""

    columns: Float[Array, "p n"]
    known_leverage: Values = None

    def leverage(self, fit: Ridge) -> Values:
        return leverage(fit, self.columns) if self.known_leverage is None else self.known_leverage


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


class Fit(Component, ABC, Generic[FitT]):
    """A model of the mean rewards. `FitT` is its state."""

    #: Evidence against a log is divided by this, if the model's likelihood is only roughly normal.
    roughness: ClassVar[float] = 1.0

    @abstractmethod
    def init(self, spec: BanditSizes, xp: ModuleType) -> FitT: ...

    @abstractmethod
    def absorb(self, fit: FitT, steps: Trajectory, weights: Float[Array, "rows"] = None) -> FitT:
        """Add rows to the sums. The solution is out of date until `refit`."""

    @abstractmethod
    def refit(self, fit: FitT) -> FitT: ...

    @abstractmethod
    def update(self, fit: FitT, pull: Trajectory) -> FitT:
        """Add one row, and keep the solution current."""

    @abstractmethod
    def enlarged(self, fit: FitT, larger: BanditSizes) -> FitT:
        """The same sums with more arms or features, ready for `refit`."""

    @abstractmethod
    def predict(self, fit: FitT, design: Design) -> Prediction: ...

    @abstractmethod
    def regression(self, fit: FitT) -> tuple[Ridge, Float[Array, "p"]]:
        """The ridge regression behind it, and the diagonal of its penalty."""

    @abstractmethod
    def with_regression(self, fit: FitT, regression: Ridge) -> FitT: ...

    @abstractmethod
    def noise(self, fit: FitT) -> Float[Array, "models 1"] | Scalar:
        """The variance of that regression's residuals."""

    def design(self, fit: FitT, features: Columns) -> Float[Array, "p n"]:
        """Features as that regression reads them."""
        return features

    def solved_at(self, fit: FitT) -> Int[Array, ""] | None:
        """A number that stays while `update` makes rank-one changes alone, if there is one."""
        return None

    def covariance(self, fit: FitT, some: Int[Array, "k"] = None) -> Float[Array, "models p p"]:
        """Of that regression's θ, or of some of its entries."""
        inverse = self.regression(fit)[0].inverse
        inverse = inverse if some is None else block(inverse, some)
        return namespace(inverse).reshape(self.noise(fit), (-1, 1, 1)) * inverse

    @abstractmethod
    def bounds(self, fit: FitT, mean: Values, below: Values, above: Values, cap: Scalar) -> Bounds:
        """A mean and its widths in the rewards' units, with no width above `cap`."""

    def ranking(self, fit: FitT, found: Bounds, rule: Rule) -> Array:
        """Scores that put the arms in the order of a rule."""
        return found.score(rule)

    def left_out_errors(self, fit: FitT, steps: Trajectory) -> Float[Array, "rows"]:
        """The error in each of its own rows, had it been fitted to the others alone."""
        own, design = self.regression(fit)[0], self.design(fit, steps.observation.T)
        mean, leverage = own_predictions(own, design, steps.action)
        estimate = self.bounds(fit, mean, 0.0, 0.0, None).estimate
        return (steps.reward - estimate) / namespace(mean).maximum(1 - leverage, 1e-3)

    def known_range(self, fit: FitT) -> tuple[Scalar, Scalar]:
        """What it knows the mean rewards to lie within."""
        return -np.inf, np.inf

    def coordinates(self, fit: FitT) -> Any:
        """What its sums are relative to."""
        return None

    def carried(self, sums: Moments, coordinates: Any, fit: FitT) -> Moments:
        """Sums in some earlier coordinates, as they would be in those of this fit."""
        return sums

    def faded(self, fit: FitT, kept: Scalar) -> FitT:
        """With the weight of every row multiplied by `kept`."""
        return self.with_sums(fit, kept * self.sums(fit))

    def without_rows(self, fit: FitT) -> FitT:
        """The same fit, from sums alone."""
        return fit

    def totals(self, fit: FitT) -> BanditTotals:
        """Its sums as one part, with their coordinates. These three methods are NumPy's."""
        return BanditTotals(self.sums(fit)[None], np.array([self.regression(fit)[0].rows], float))

    def meeting(self, fit: FitT, totals: BanditTotals) -> FitT:
        """With coordinates that suit the rows behind a copy's totals too."""
        return fit

    def received(self, fit: FitT, totals: BanditTotals) -> Float[Array, "parts models p p"]:
        """The sums of a copy, in the coordinates of this fit."""
        return totals.sums

    def lag(self, fit: FitT) -> float:
        """In NumPy, how far `refit` could move a `ranking`, if that is cheap to find out."""
        return 0.0

    def warnings(self, fit: FitT) -> Iterator[str]:
        """What its predictions had to assume."""
        return iter(())

    def faults(self, fit: FitT) -> Faults:
        return {ILL_CONDITIONED: is_ill_conditioned(*self.regression(fit))}

    def sums(self, fit: FitT) -> Moments:
        return self.regression(fit)[0].moments.value

    def with_sums(self, fit: FitT, sums: Moments, rows: Array = None) -> FitT:
        own, zeros = self.regression(fit)[0], namespace(sums).zeros_like(sums)
        own = own._replace(moments=Sum(sums, zeros), rows=own.rows if rows is None else rows)
        return self.with_regression(fit, own)


class Width(Component, ABC):
    """How far a mean may lie from its estimate."""

    @abstractmethod
    def around(self, model: Fit, fit: Any, design: Design) -> tuple[Values, Values, Values]:
        """The estimate, and the widths below and above it, in the fit's units."""

    def upper(self, model: Fit, fit: Any, design: Design) -> Values:
        mean, _, above = self.around(model, fit, design)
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
    fit: Ridge, design: Float[Array, "p rows"], arms: Int[Array, "rows"]
) -> tuple[Float[Array, "rows"], Float[Array, "rows"]]:
    """The estimate and the leverage of each row, under its own arm's model."""
    models, rows = arms % len(fit.theta), np.arange(len(arms))
    if namespace(design) is not np:
        return (fit.theta @ design)[models, rows], quadratic_form(fit.inverse, design)[models, rows]
    leverage = np.empty(len(arms))
    for model in np.unique(models):
        own = models == model
        leverage[own] = quadratic_form(fit.inverse[model], design[:, own])
    return np.vecdot(fit.theta[models], design.T), leverage


def is_ill_conditioned(fit: Ridge, penalty: Array) -> Array:
    # Λᵢᵢ·(Λ⁻¹)ᵢᵢ is at least 1, and is the factor by which rounding errors grow.
    inflation = (diagonal(fit.gram) + penalty) * diagonal(fit.inverse)
    return ~((inflation > 0.5) & (inflation * np.finfo(inflation.dtype).eps < 0.25)).all()


def solved(fit: Ridge, penalty: Array) -> Ridge:
    """`refit`. In NumPy, where it can raise, it refuses what it cannot solve."""
    fit = refit(fit, penalty)
    if type(fit.theta) is np.ndarray and is_ill_conditioned(fit, penalty):
        raise np.linalg.LinAlgError
    return fit
