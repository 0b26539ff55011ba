"""LinUCB, for shared and disjoint linear bandits: its settings, and the parts that they pick."""

from functools import cached_property

from hybrid_jax.core.components import static
from hybrid_jax.families.linear import widths
from hybrid_jax.families.linear.composed import Composed
from hybrid_jax.families.linear.memory import BoundedBias, Memory
from hybrid_jax.families.linear.parts import Width
from hybrid_jax.families.linear.plain import PlainFit
from hybrid_jax.families.linear.sizes import BanditSizes
from hybrid_jax.families.linear.standard_ridge import FitOptions
from hybrid_jax.families.linear.standardised import StandardisedFit
from hybrid_jax.families.linear.weighted import as_max_bias, memory_of
from hybrid_jax.oracles import usual_settings
from hybrid_jax.support import checks


class LinUCB(Composed):
    """Ridge estimates φᵀθ̂ with the bonus β‖φ‖ in the Λ⁻¹ norm, where Λ = λI + Σφφᵀ.

    By default it standardises the features and rewards as they come, adds an intercept, and takes
    λ and the widths from the data. No unit or origin then changes a decision. With `beta`, `ridge`
    or a number for `max_bias`, which are in the data's units, it takes the data as they are.

    Args:
        beta: β. Without it, widths come from the residuals and `confidence`.
        bonus_cap: The largest bonus.
        ridge: λ. It is 1 beside `beta` or a number for `max_bias`.
        clip: A (low, high) range to clip both bounds to.
        confidence: The level of each interval, when there is no `beta`.
        anytime: Use the wider self-normalised bound, for all arms and times at once. It is
            guaranteed if there is a `reward_range`.
        max_bias: A bound on ‖θ_log − θ‖ for a log from an environment that has changed. The
            interval is then the intersection of one from online data alone and a widened one from
            all data. Or "learn", to find out from online rows how far the log can be trusted.
        reward_range: The least and the most that a reward can be. Bounds stay within it, and allow
            for rare rewards that have not been seen yet.
        half_life: Forget: a row counts half after so many more.
        select_features: Learn a ridge for each feature, so that one which shows nothing counts for
            little. It needs the standardised fit.

    >>> LinUCB(beta=5, bonus_cap=1)
    LinUCB(beta=5, bonus_cap=1)
    """

    beta: float | None = None
    bonus_cap: float | None = None
    ridge: float | None = None
    clip: tuple[float, float] | None = None
    confidence: float = 0.95
    anytime: bool = static(default=False)
    max_bias: float | str | None = None
    reward_range: tuple[float, float] | None = None
    half_life: float | None = None
    select_features: bool = static(default=False)

    def __post_init__(self) -> None:
        usual = ("beta", "bonus_cap", "ridge", "clip", "half_life", "reward_range")
        self._set(
            **usual_settings.checked(self, *usual),
            select_features=checks.flag("select_features", self.select_features),
            anytime=checks.flag("anytime", self.anytime),
            max_bias=as_max_bias(self.max_bias),
        )
        if self.ridge is None and self._implies_ridge:
            self._set(ridge=1.0)
        if self.select_features and not self.is_scale_free:
            raise ValueError(
                "select_features=True learns the ridge: leave out beta, ridge and anytime"
            )
        if self.anytime and self.beta is not None:
            raise ValueError("anytime=True works out its own beta: give one or the other")
        if self.half_life is not None and self._has_bias_bound:
            raise ValueError('half_life goes with max_bias="learn", but not with a number for it')
        if self.anytime and (self.half_life is not None or isinstance(self.max_bias, str)):
            raise ValueError('anytime=True has no guarantee under half_life or max_bias="learn"')

    @cached_property
    def memory(self) -> Memory:
        if self.is_scale_free:
            options = FitOptions(self.half_life is not None, self.select_features)
            fit = StandardisedFit(self.reward_range, self.limits, options)
            return memory_of(fit, self.max_bias, self.half_life)
        plain = PlainFit(1.0 if self.ridge is None else self.ridge)
        if self._has_bias_bound:
            return BoundedBias(plain, self.max_bias)
        return memory_of(plain, self.max_bias, self.half_life)

    def width(self, spec: BanditSizes) -> Width:
        if self.beta is not None:
            return widths.Fixed(self.beta)
        if self.anytime and self.reward_range is not None:
            return widths.Guaranteed(self.confidence, self.reward_range)
        rivals = spec.n_arms if self.is_scale_free else 1
        return widths.Calibrated(self.confidence, self.anytime, rivals)

    @property
    def limits(self) -> tuple[float, float] | None:
        return self.reward_range if self.clip is None else self.clip

    @property
    def is_scale_free(self) -> bool:
        return self.ridge is None and not (self.anytime and self.reward_range is not None)

    @property
    def _has_bias_bound(self) -> bool:
        return not isinstance(self.max_bias, str | None)

    @property
    def _implies_ridge(self) -> bool:
        return self.beta is not None or self._has_bias_bound

    def _defaults(self) -> dict[str, object]:
        return super()._defaults() | ({"ridge": 1.0} if self._implies_ridge else {})
