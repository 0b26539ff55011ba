"""LSVI-UCB: its settings, and the form that they pick."""

from collections.abc import Callable
from dataclasses import KW_ONLY
from typing import Any

from jaxtyping import Float, PRNGKeyArray

from hybrid_jax.core.components import as_function, overrides, static
from hybrid_jax.core.oracle import Oracle
from hybrid_jax.core.policies import Policy, Rule
from hybrid_jax.core.spec import Spec
from hybrid_jax.core.wrappers import Forwarding
from hybrid_jax.families.linear_mdp.discounted import DiscountedLSVI
from hybrid_jax.families.linear_mdp.staged import StagedLSVI
from hybrid_jax.families.neural.buffer import BUFFER_SIZE, MAX_BUFFER_SIZE
from hybrid_jax.families.neural.sizes import VectorSizes
from hybrid_jax.families.tabular.sizes import MDPSizes
from hybrid_jax.maths.arrays import Array
from hybrid_jax.oracles import usual_settings
from hybrid_jax.support import checks


class LSVIUCB(Forwarding[Spec]):
    """LSVI-UCB (Jin, Yang, Wang and Jordan, 2020). From the last step back to the first,

        Λ = λI + Σφφᵀ,   w = Λ⁻¹Σφ·(r + V(s′)),   Q = φᵀw ± β‖φ‖ in the Λ⁻¹ norm,

    and V is the highest Q, kept within the possible returns.

    Args:
        beta: β. Without it, Hoeffding's width for the range of r + V(s′). The fit then leans to
            the middle of that range, and no unit of the features or rewards changes a decision.
        bonus_cap: The largest bonus.
        ridge: λ. It is 1 beside `beta`, and otherwise each feature's largest square.
        confidence: The level of Hoeffding's width.
        features: φ as [S, A, d], in place of a `LinearMDP`'s own. With them it fits any MDP that
            is not discounted, and a `TabularLearner`. For vector observations, a JAX function:
            `features(observation, action)` gives [d] for one shared model, and
            `features(observation)` gives [d] for a model of each action, or else [A, d]. The fit
            is then discounted and the same at every step. It has no `confidence`, and its default β
            is the largest reward.
        discount, buffer_size: For vector observations alone, as in `EnsembleQ`.

    >>> import hybrid_jax as hj
    >>> env = hj.LinearMDP([[[1, 0], [0, 1]]], measures=[[[1], [1]]], theta=[[0.2, 0.7]])
    >>> hj.run(env, LSVIUCB(beta=0.5), n_online=100, trials=1)["regret"].max().round(3).item()
    0.5
    """

    beta: float | None = None
    bonus_cap: float | None = None
    ridge: float | None = None
    confidence: float = 0.95
    features: Float[Array, "states actions d"] | Callable[..., Array] | None = None
    _: KW_ONLY
    discount: float = 0.99
    buffer_size: int = static(default=BUFFER_SIZE)

    def __post_init__(self) -> None:
        self._set(
            **usual_settings.checked(self, "beta", "bonus_cap", "ridge"),
            discount=checks.number("discount", self.discount, 0, 1),
            buffer_size=checks.integer("buffer_size", self.buffer_size, 1, MAX_BUFFER_SIZE),
        )
        if callable(self.features):
            self._set(features=as_function("features", self.features, "an observation"))
        elif self.features is not None:
            self._set(features=checks.array("features", self.features, S=None, A=None, d=None))

        for name in ["confidence"] if callable(self.features) else ["discount", "buffer_size"]:
            if not checks.is_traced(value := vars(self)[name]) and value != self._defaults()[name]:
                kind = "an array" if callable(self.features) else "a function"
                raise TypeError(f"{name} applies only where features is {kind}: leave it out")

    @property
    def is_scale_free(self) -> bool:
        """Whether no setting is in the data's units."""
        has_units = any(x is not None for x in (self.beta, self.bonus_cap, self.ridge))
        return not (has_units or callable(self.features))

    def target(self, spec: Spec) -> Oracle:
        usual = self.beta, self.bonus_cap, self.ridge
        if callable(self.features):
            return DiscountedLSVI(*usual, self.features, self.discount, self.buffer_size)
        return StagedLSVI(*usual, self.confidence, self.features)

    def check_spec(self, spec: Spec) -> bool:
        if isinstance(spec, MDPSizes) and callable(self.features):
            raise TypeError("LSVIUCB needs features as an array [S, A, d] for numbered states")
        if isinstance(spec, VectorSizes) and not callable(self.features):
            raise TypeError("LSVIUCB needs features=function for vector observations")
        return self.target(spec).check_spec(spec)

    def policy(self, spec: Spec, state: Any, rule: Rule) -> Policy:
        if overrides(self, LSVIUCB, "bounds"):
            return Oracle.policy(self, spec, state, rule)
        return super().policy(spec, state, rule)

    def explore(self, spec: Spec, state: Any, rule: Rule, key: PRNGKeyArray) -> tuple[Policy, Any]:
        return self.policy(spec, state, rule), state  # its own, which a subclass may override
