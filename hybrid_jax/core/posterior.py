"""Posterior sampling, for any family that has it."""

from typing import cast

from hybrid_jax.core import checks
from hybrid_jax.core.agent import Agent
from hybrid_jax.core.oracle import Oracle
from hybrid_jax.core.spec import Spec
from hybrid_jax.core.wrappers import Forwarding


class PosteriorSampling(Forwarding[Spec]):
    """Explore by playing what is best in one model drawn from the posterior.

    That is Thompson sampling for a bandit, and PSRL (Osband, Russo and Van Roy, 2013) for an MDP.
    The draw takes the place of optimism. Pessimism and `explore="uncertainty"` use the bounds of
    `LinUCB()` and `UCBVI()`.

    Args:
        ridge: λ, for bandits. Without it the data are standardised, as by `LinUCB()`.
        confidence: The level of the bounds behind the pessimistic policy.
        reward_range: For bandits, as for `LinUCB`.

    >>> import hybrid_jax as hj
    >>> learner = hj.Learner(["a", "b"], n_features=1, oracle=PosteriorSampling())
    >>> learner.act([[1.0]], return_probability=True)[1].round(3)
    array([0.5])
    """

    ridge: float | None = None
    confidence: float = 0.95
    reward_range: tuple[float, float] | None = None

    explores_by_sampling = True

    def __post_init__(self) -> None:
        ridge = self.ridge
        self._set(
            ridge=None if ridge is None else checks.number("ridge", ridge, 0, exclusive=True),
            confidence=checks.number("confidence", self.confidence, 0, 1, exclusive=True),
            reward_range=checks.optional_interval("reward_range", self.reward_range),
        )

    @property
    def is_scale_free(self) -> bool:  # type: ignore[override]
        """Whether it standardises the data."""
        return self.ridge is None

    def target(self, spec: Spec) -> Oracle:
        settings = {name: getattr(self, name) for name in ("ridge", "confidence", "reward_range")}
        return cast(Oracle, spec.posterior_oracle(**settings))

    def check_spec(self, spec: Spec) -> bool:
        return self.target(spec) is not None

    def numpy_agent(self, spec: Spec) -> Agent | None:
        return self.target(spec).numpy_agent(spec)
