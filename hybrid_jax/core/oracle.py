"""What Algorithm 1 asks of a learning rule. Methods are pure functions for one trial."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, ClassVar, Generic, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Bool, Float, PRNGKeyArray

from hybrid_jax.core import checks
from hybrid_jax.core.components import Component
from hybrid_jax.core.policies import Bounds, Context, Policy, Rule
from hybrid_jax.core.spec import Spec
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.maths.arrays import Array, overlay
from hybrid_jax.maths.compiler import promotion

if TYPE_CHECKING:
    from hybrid_jax.core.agent import Agent

SpecT = TypeVar("SpecT", bound=Spec)
StateT = TypeVar("StateT")
Faults = dict[str, Bool[Array, "*trials"]]

ADVICE = "If a component is your own, hj.check_conformance(env, oracle) names the fault"
HAS_NAN = "the oracle's state holds a NaN: look for NaN or overflow in the rewards and features"


class Oracle(Component, ABC, Generic[SpecT, StateT]):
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
    #: Whether it explores by a draw from its posterior, in place of a bonus.
    explores_by_sampling: ClassVar[bool] = False
    #: Whether it promises the same decisions in any units, and from any origin.
    is_scale_free: ClassVar[bool] = False
    #: Whether `policy` and `explore` are known to do no more than maximise `bounds`.
    maximises_bounds: ClassVar[bool] = True

    def __init_subclass__(cls) -> None:
        """As `__eq__` resets `__hash__`, new methods reset the shortcuts that stood for the old."""
        super().__init_subclass__()
        own = vars(cls)
        if "numpy_agent" not in own:
            cls.numpy_agent = Oracle.numpy_agent  # type: ignore[method-assign]
        if "maximises_bounds" not in own and own.keys() & {"policy", "explore", "bounds"}:
            if cls.maximises_bounds is True and not own.keys() & {"policy", "explore"}:
                cls.policy, cls.explore = Oracle.policy, Oracle.explore  # type: ignore[method-assign]
            cls.maximises_bounds = (cls.policy, cls.explore) == (Oracle.policy, Oracle.explore)

    @abstractmethod
    def init(self, spec: SpecT) -> StateT:
        """The state before any data: a pytree of arrays, whose shapes and types never change."""

    @abstractmethod
    def absorb(self, spec: SpecT, state: StateT, steps: Trajectory) -> StateT:
        """Add the valid steps of a stretch of log. `refresh` follows."""

    def bounds(self, spec: SpecT, state: StateT, context: Context) -> Bounds:
        """Estimates and bounds: of each arm's mean reward, given `features[d, arms]` as the
        context, or of an MDP's action values, for which the context is None."""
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

    def doubts(self, spec: SpecT, state: StateT, sample: Trajectory) -> Iterator[str]:
        """Reasons why a live learner's bounds may not cover, given some of its rows in NumPy."""
        return iter(())

    def log_trust(self, spec: SpecT, state: StateT) -> Float[Array, ""] | None:
        """The share of its log that now counts, if the oracle learns that."""
        return None

    def step_work(self, spec: SpecT) -> int:
        """Roughly the arithmetic in one episode, by which an audit sizes its forecast."""
        return spec.work

    def enlarge_state(self, spec: SpecT, state: StateT, larger: SpecT) -> StateT:
        """The state for a spec with more arms, features, states or actions, as a learner grows.

        By default each array is copied into the leading corner of its counterpart from `init`.
        """
        return jax.tree.map(overlay, self.init(larger), state)

    def check_spec(self, spec: SpecT) -> bool:
        """Whether the oracle can learn a world with this spec."""
        return isinstance(spec, self.fits)

    def numpy_agent(self, spec: SpecT) -> "Agent | None":
        """A live agent that needs no compiling, if this very class has one."""
        return None


def as_oracle(spec: Spec, oracle: object, world: str) -> Oracle:
    """The oracle, once it is known to fit, or the default for None. `world` is for messages."""
    default = spec.default_oracle()
    if oracle is None and default is None:
        raise TypeError(
            f"{world} has no default oracle: pass one, or define {type(spec).__name__}"
            ".default_oracle"
        )
    oracle, name = default if oracle is None else oracle, type(default).__name__
    wanted = f"oracle must be {'an' if default is None else f'a {name}(...) or another'} Oracle"
    if not isinstance(oracle, Oracle):
        raise TypeError(f"{wanted}, not {checks.kind_of(oracle)}")
    if not oracle.check_spec(spec):
        advice = "" if default is None else f": try {name}"
        raise TypeError(f"{wanted} that fits, and oracle {oracle} does not fit {world}{advice}")
    if type(oracle).policy is Oracle.policy and type(oracle).bounds is Oracle.bounds:
        raise TypeError(f"oracle {oracle} must define `policy`, or else `bounds`")
    return oracle


def first_state(oracle: Oracle[SpecT, StateT], spec: SpecT) -> StateT:
    """`init`, with no weakly typed leaf, which would change type and compile everything twice."""
    return jax.tree.map(lambda part: jnp.array(part, jnp.result_type(part)), oracle.init(spec))


def all_faults(oracle: Oracle[SpecT, StateT], spec: SpecT, state: StateT) -> Faults:
    floats = [part for part in jax.tree.leaves(state) if jnp.issubdtype(part.dtype, jnp.floating)]
    has_nan = jnp.array([jnp.isnan(part).any() for part in floats], bool).any()
    return {**oracle.faults(spec, state), HAS_NAN: has_nan}


def checked_bounds(oracle: Oracle, spec: Spec, state: object, context: Context) -> Bounds:
    bounds, n = oracle.bounds(spec, state, context), spec.count_actions()
    if not isinstance(bounds, Bounds) or (n and jnp.shape(bounds.upper)[-1:] != (n,)):
        found = jax.tree.map(jnp.shape, bounds)
        raise TypeError(
            f"{type(oracle).__name__}.bounds must give an hj.Bounds with the {n} actions along "
            f"its last axis, not {found}"
        )
    return bounds


@contextmanager
def pointing_to_conformance() -> Iterator[None]:
    """An error in a user's component often surfaces far from its cause."""
    try:
        yield
    except Exception as error:
        if ADVICE not in getattr(error, "__notes__", ()):
            error.add_note(ADVICE)
        raise


@promotion()
def has_bounds(oracle: Oracle[SpecT, StateT], spec: SpecT) -> bool:
    """Whether the oracle gives `Bounds`. An older one may have a helper of that name."""

    def bounds(oracle: Oracle[SpecT, StateT], spec: SpecT) -> Bounds:
        return oracle.bounds(spec, oracle.init(spec), spec.blank_context())

    try:
        return isinstance(jax.eval_shape(bounds, oracle, spec), Bounds)
    except TypeError:
        return False
