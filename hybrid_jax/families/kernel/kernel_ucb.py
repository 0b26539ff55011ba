"""KernelUCB: the default linear regression, on the features and on a kernel's."""

from functools import cached_property

from hybrid_jax.core.components import static
from hybrid_jax.core.serving import Traits
from hybrid_jax.families.kernel.fit import SAMPLE_ROWS, KernelFit
from hybrid_jax.families.linear.flexible import Flexible
from hybrid_jax.families.linear.sizes import BanditSizes
from hybrid_jax.families.linear.standard_ridge import FitOptions
from hybrid_jax.families.linear.standardised import StandardisedFit
from hybrid_jax.support import checks


class KernelUCB(Flexible):
    """A Gaussian process for each arm, or one for all: a line, plus a Matérn kernel on ranks.

    The kernel is Nyström's, so the state has a fixed size and a row is a rank-one update. Its
    landmarks, its widths, its size beside the line and the noise all come from the data, and no
    unit or origin changes a decision. It explores with less optimism than its bounds have.

    Args:
        landmarks: How many rows the kernel is built on. With many arms there are fewer.
        confidence: The level of each interval.
        reward_range: As for `LinUCB`.
        max_bias: "learn", to find out from online rows how far the log can be trusted.
        half_life: Forget: a row counts half after so many more.

    >>> import numpy as np
    >>> import hybrid_jax as hj
    >>> x = np.linspace(-1, 1, 200)
    >>> learner = hj.Learner(["wave"], n_features=1, oracle=KernelUCB(landmarks=32))
    >>> learner.update(x, ["wave"] * 200, np.cos(6 * x))
    >>> learner.bounds([0.0, 0.5])["estimate"].values.round(1).tolist()
    [[1.0], [-1.0]]
    """

    landmarks: int = static(default=256)
    confidence: float = 0.95
    reward_range: tuple[float, float] | None = None
    max_bias: str | None = None
    half_life: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(
            landmarks=checks.integer("landmarks", self.landmarks, 1, SAMPLE_ROWS),
            reward_range=checks.optional_interval("reward_range", self.reward_range),
        )

    def new_fit(self) -> KernelFit:
        line = StandardisedFit(
            self.reward_range, self.reward_range, FitOptions(self.half_life is not None)
        )
        return KernelFit(line, self.landmarks)

    @cached_property
    def traits(self) -> Traits:
        return super().traits._replace(model="kernel")

    @property
    def limits(self) -> tuple[float, float] | None:
        return self.reward_range

    def step_work(self, spec: BanditSizes) -> int:
        return spec.n_arms * (spec.n_features + self.new_fit().n_landmarks(spec)) ** 2
