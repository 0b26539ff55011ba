"""What Algorithm 1 asks of a learning rule. Methods are pure functions for one trial."""

from abc import ABC, abstractmethod
from typing import ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Bool, PRNGKeyArray

from hybrid_jax.core.policies import Bounds, Context, Policy, Rule
from hybrid_jax.core.serving import Servable
from hybrid_jax.core.spec import Spec, SpecT, StateT
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.maths.arrays import Array

Faults = dict[str, Bool[Array, "*trials"]]


class Oracle(Servable[SpecT, StateT], ABC):
    """Turns data into value estimates V̂ and uncertainties Û, and those into policies.

    A subclass is a frozen dataclass and a pytree, whose fields are its settings. It needs `init`,
    `absorb`, and either `bounds` or `policy`. This one is UCB1, which ignores the features:

    >>> import hybrid_jax as hj
    >>> class UCB1(hj.Oracle):
    ...     def init(self, spec):
    ...         return {"pulls": jnp.zeros(spec.n_arms), "paid": jnp.zeros(spec.n_arms)}
    ...
    ...     def absorb(self, spec, state, steps):
    ...         more = {"pulls": steps.valid, "paid": steps.valid * steps.reward}
    ...         return {name: state[name].at[steps.action].add(more[name]) for name in state}
    ...
    ...     def bounds(self, spec, state, context):
    ...         n = state["pulls"] + 1e-6
    ...         return hj.Bounds.around(state["paid"] / n, jnp.sqrt(2 * jnp.log1p(n.sum()) / n))
    >>> learner = hj.Learner(["a", "b"], n_features=1, oracle=UCB1())
    >>> learner.update([[1.0]], ["a"], [1.0])
    >>> learner.act([[1.0]]).tolist()
    ['b']
    """

    #: The kinds of spec that the oracle can learn.
    fits: ClassVar[tuple[type[Spec], ...]] = (Spec,)

    @abstractmethod
    def init(self, spec: SpecT) -> StateT:
        """The state before any data: a pytree of arrays, whose shapes and types never change."""

    @abstractmethod
    def absorb(self, spec: SpecT, state: StateT, steps: Trajectory) -> StateT:
        """Add the valid steps of a stretch of log. `refresh` follows."""

    def start(self, spec: SpecT, state: StateT, key: PRNGKeyArray) -> StateT:
        """Runs once, after the whole log: the place for random weights and offline training."""
        return state

    def bounds(self, spec: SpecT, state: StateT, context: Context) -> Bounds:
        """Estimates and bounds: of each arm's mean reward, given `features[d, arms]`, or `[d, 1]`
        if the arms share them; of the action values at a vector observation; or of all of a
        tabular MDP's action values, for which the context is None."""
        raise TypeError(f"{type(self).__name__} has no estimates or bounds: define its `bounds`")

    def policy(self, spec: SpecT, state: StateT, rule: Rule) -> Policy:
        """The policy that maximises V̂ + Û (optimism), Û (uncertainty) or V̂ − Û (pessimism)."""
        return spec.greedy_policy(lambda seen: checked_bounds(self, spec, state, seen).score(rule))

    def explore(
        self, spec: SpecT, state: StateT, rule: Rule, key: PRNGKeyArray
    ) -> tuple[Policy, StateT]:
        """The next episode's policy. Override it to use randomness, or to keep a warm start."""
        return self.policy(spec, state, rule), state

    def update(self, spec: SpecT, state: StateT, trajectory: Trajectory) -> StateT:
        """Add the valid steps of one online episode. Override it with something faster."""
        return self.refresh(spec, self.absorb(spec, state, trajectory))

    def refresh(self, spec: SpecT, state: StateT) -> StateT:
        """Rebuild whatever is derived from the statistics. Runs after every block of episodes."""
        return state

    def faults(self, spec: SpecT, state: StateT) -> Faults:
        """Failures to raise, as flags by message. Read after every block of episodes."""
        return {}

    def check_spec(self, spec: SpecT) -> bool:
        """Whether the oracle can learn an environment with this spec."""
        return isinstance(spec, self.fits)


def checked_bounds(oracle: Oracle, spec: Spec, state: object, context: Context) -> Bounds:
    bounds, n = oracle.bounds(spec, state, context), spec.count_actions()
    if not isinstance(bounds, Bounds) or (n and jnp.shape(bounds.upper)[-1:] != (n,)):
        found = jax.tree.map(jnp.shape, bounds)
        raise TypeError(
            f"{type(oracle).__name__}.bounds must give an hj.Bounds with the {n} actions along "
            f"its last axis, not {found}"
        )
    return bounds
