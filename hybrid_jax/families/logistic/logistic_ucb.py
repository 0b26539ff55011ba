"""LogisticUCB, for clicks."""

from functools import cached_property

from hybrid_jax.core.components import static
from hybrid_jax.core.serving import Traits
from hybrid_jax.families.linear.flexible import Flexible
from hybrid_jax.families.linear.sizes import BanditSizes
from hybrid_jax.families.linear.standard_ridge import FitOptions
from hybrid_jax.families.logistic.fit import LogisticFit
from hybrid_jax.support import checks


class LogisticUCB(Flexible):
    """Logistic regression: the bounds are σ(φᵀθ̂ ± z·‖φ‖), in the norm of θ's posterior covariance.

    Rewards must lie in [0, 1], and so do its estimates and bounds. It standardises the features
    and adds an intercept. It explores with less optimism than its bounds have.

    Args:
        confidence: The level of each interval.
        max_bias: "learn", to find out from online rows how far the log can be trusted.
        half_life: Forget: a row counts half after so many more.
        select_features: As for `LinUCB`.

    >>> import hybrid_jax as hj
    >>> learner = hj.Learner(["a"], n_features=1, oracle=LogisticUCB())
    >>> learner.update([1.0] * 1000, ["a"] * 1000, [1] * 10 + [0] * 990)
    >>> learner.bounds([1.0]).to_dataarray().values.ravel().round(3).tolist()
    [0.01, 0.005, 0.021]
    """

    confidence: float = 0.95
    max_bias: str | None = None
    half_life: float | None = None
    select_features: bool = static(default=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(select_features=checks.flag("select_features", self.select_features))

    def new_fit(self) -> LogisticFit:
        return LogisticFit(FitOptions(self.half_life is not None, self.select_features))

    @cached_property
    def traits(self) -> Traits:
        return super().traits._replace(reward_range=(0.0, 1.0), model="logistic")

    def few_rows(self, spec: BanditSizes) -> int:
        return 16  # a refit goes over thousands of rows
