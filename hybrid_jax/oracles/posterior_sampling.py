"""Posterior sampling, for any family that has it."""

from typing import Any, cast

import jax
from jaxtyping import PRNGKeyArray

from hybrid_jax.agents.numpy_agent import NumPyAgent, NumPyOracle
from hybrid_jax.core.agent import Agent
from hybrid_jax.core.components import has_own_code
from hybrid_jax.core.oracle import Oracle
from hybrid_jax.core.policies import Policy, Rule
from hybrid_jax.core.serving import Traits
from hybrid_jax.core.spec import Spec
from hybrid_jax.core.wrappers import Forwarding, Wrapper
from hybrid_jax.oracles import usual_settings
from hybrid_jax.support import checks


class Sampling(Wrapper[Spec]):
    """Explores by a draw from a model's posterior, in place of its upper bounds."""

    inner: NumPyOracle
    spread: float = 1.0

    def explore(self, spec: Spec, state: Any, rule: Rule, key: PRNGKeyArray) -> tuple[Policy, Any]:
        if rule != "optimism":
            return super().explore(spec, state, rule, key)
        return self.inner.sample(spec, state, key, self.spread)

    def numpy_agent(self, spec: Spec) -> Agent | None:
        return None if has_own_code(self) else NumPyAgent(self.inner, spec, self.spread)


class PosteriorSampling(Forwarding[Spec]):
    """Explore by playing what is best in one model drawn from the posterior.

    That is Thompson sampling for a bandit, and PSRL (Osband, Russo and Van Roy, 2013) for an MDP.
    The draw takes the place of optimism. Pessimism and `explore="uncertainty"` use the bounds of
    the model.

    Args:
        ridge: λ, for bandits. Without it the data are standardised, as by `LinUCB()`.
        confidence: The level of the bounds behind the pessimistic policy.
        reward_range: For bandits, as for `LinUCB`.
        model: The `LinUCB`, `KernelUCB`, `LogisticUCB` or `UCBVI` to draw from, which then brings
            all of the settings. It may be given first. By default `LinUCB()` or `UCBVI()`.
        spread: For bandits, a factor on a draw's distance from the estimate. Less explores less.

    >>> import hybrid_jax as hj
    >>> learner = hj.Learner(["a", "b"], 1, PosteriorSampling(hj.LogisticUCB()))
    >>> learner.act([[1.0]], return_probability=True)[1].round(3)
    array([0.5])
    """

    ridge: float | None = None
    confidence: float = 0.95
    reward_range: tuple[float, float] | None = None
    model: NumPyOracle | None = None
    spread: float = 1.0

    def __post_init__(self) -> None:
        if isinstance(self.ridge, Oracle):
            vars(self).update(ridge=None, model=self.ridge)
        spread = checks.number("spread", self.spread, 0, exclusive=True)
        self._set(**usual_settings.checked(self, "ridge", "reward_range"), spread=spread)
        if not isinstance(self.model, NumPyOracle | None):
            raise TypeError(
                "model must be a LinUCB, KernelUCB, LogisticUCB or UCBVI, which have posteriors, "
                f"not {checks.kind_of(self.model)}"
            )
        if self.model is not None and super().traits != Traits():
            raise ValueError(f"give ridge, confidence and reward_range to {self.model} itself")

    @property
    def is_scale_free(self) -> bool:
        return self.ridge is None if self.model is None else self.model.is_scale_free

    @property
    def traits(self) -> Traits:
        return (super().traits if self.model is None else self.model.traits)._replace(samples=True)

    def target(self, spec: Spec) -> Oracle:
        if self.model is not None:
            return Sampling(self.model, self.spread)
        settings = {name: vars(self)[name] for name in ("ridge", "confidence", "reward_range")}
        found = spec.posterior_oracle(**settings)
        if isinstance(found, Sampling):
            return found.replace(spread=self.spread)
        return cast(Oracle, found)

    def check_spec(self, spec: Spec) -> bool:
        has_spread = not checks.is_traced(self.spread) and self.spread != 1
        if has_spread and jax.eval_shape(spec.blank_context) is None:
            raise ValueError("spread is for bandits: an MDP is drawn from its whole posterior")
        return (target := self.target(spec)) is not None and target.check_spec(spec)

    def numpy_agent(self, spec: Spec) -> Agent | None:
        return None if has_own_code(self) else self.target(spec).numpy_agent(spec)
