"""Oracles that leave most of their work to another."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, Generic, NamedTuple, NoReturn, TypeVar, cast

import jax
from jaxtyping import PRNGKeyArray

from hybrid_jax.core.components import overrides
from hybrid_jax.core.oracle import Faults, Oracle
from hybrid_jax.core.policies import Bounds, Context, Policy, Rule
from hybrid_jax.core.serving import Term, Totals, Traits
from hybrid_jax.core.spec import SpecT, StateT
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.maths.arrays import overlay
from hybrid_jax.support import checks

OwnT = TypeVar("OwnT")


class WrapperState(NamedTuple, Generic[StateT, OwnT]):
    """The state of a wrapper that defines `init_own`."""

    inner: StateT
    own: OwnT

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"a wrapper's state has no {name}: the inner oracle's is state.inner")


class Forwarding(Oracle[SpecT, Any]):
    """Hands every method of the protocol on to `target`."""

    @abstractmethod
    def target(self, spec: SpecT) -> Oracle:
        """The oracle that does the work."""

    def init_own(self, spec: SpecT) -> object:
        """A state of the wrapper's own, before any data. If this is defined, the whole state has
        the parts `inner` and `own`, and the methods that are forwarded leave `own` as it is."""
        return None

    def init(self, spec: SpecT) -> object:
        inner = self.target(spec).init(spec)
        return WrapperState(inner, self.init_own(spec)) if self._has_own else inner

    def absorb(self, spec: SpecT, state: StateT, steps: Trajectory) -> StateT:
        return self._wrap(state, self.target(spec).absorb(spec, self._unwrap(state), steps))

    def start(self, spec: SpecT, state: StateT, key: PRNGKeyArray) -> StateT:
        return self._wrap(state, self.target(spec).start(spec, self._unwrap(state), key))

    def update(self, spec: SpecT, state: StateT, trajectory: Trajectory) -> StateT:
        return self._wrap(state, self.target(spec).update(spec, self._unwrap(state), trajectory))

    def refresh(self, spec: SpecT, state: StateT) -> StateT:
        return self._wrap(state, self.target(spec).refresh(spec, self._unwrap(state)))

    def enlarge_state(self, spec: SpecT, state: Any, larger: SpecT) -> object:
        inner = self.target(spec).enlarge_state(spec, self._unwrap(state), larger)
        if not self._has_own:
            return inner
        return WrapperState(inner, jax.tree.map(overlay, self.init_own(larger), state.own))

    def explore(
        self, spec: SpecT, state: StateT, rule: Rule, key: PRNGKeyArray
    ) -> tuple[Policy, StateT]:
        policy, inner = self.target(spec).explore(spec, self._unwrap(state), rule, key)
        return policy, self._wrap(state, inner)

    def policy(self, spec: SpecT, state: object, rule: Rule) -> Policy:
        return self.target(spec).policy(spec, self._unwrap(state), rule)

    def bounds(self, spec: SpecT, state: object, context: Context) -> Bounds:
        return self.target(spec).bounds(spec, self._unwrap(state), context)

    def faults(self, spec: SpecT, state: object) -> Faults:
        return self.target(spec).faults(spec, self._unwrap(state))

    def doubts(self, spec: SpecT, state: object, sample: Trajectory) -> Iterator[str]:
        return self.target(spec).doubts(spec, self._unwrap(state), sample)

    def misfit(self, spec: SpecT, state: object, sample: Trajectory) -> Any:
        return self.target(spec).misfit(spec, self._unwrap(state), sample)

    def without_rows(self, spec: SpecT, state: object) -> object:
        if overrides(self, Forwarding, "init"):
            return state
        inner = self.target(spec).without_rows(spec, self._unwrap(state))
        return None if inner is None else self._wrap(state, inner)

    def totals(self, spec: SpecT, state: object) -> Totals | None:
        return None if self._has_own else self.target(spec).totals(spec, state)

    def with_totals(self, spec: SpecT, state: object, terms: Sequence[Term], n_rows: int) -> object:
        return self.target(spec).with_totals(spec, state, terms, n_rows)

    def log_trust(self, spec: SpecT, state: object) -> Any:
        return self.target(spec).log_trust(spec, self._unwrap(state))

    def step_work(self, spec: SpecT) -> int:
        return self.target(spec).step_work(spec)

    @property
    def _has_own(self) -> bool:
        return overrides(self, Forwarding, "init_own")

    def _unwrap(self, state: Any) -> object:
        return state.inner if self._has_own else state

    def _wrap(self, state: Any, inner: Any) -> Any:
        return state._replace(inner=inner) if self._has_own else inner


class Default(Forwarding[SpecT]):
    """Each family's default oracle, for a run whose environments are of several."""

    @property
    def is_scale_free(self) -> bool:
        return True

    def target(self, spec: SpecT) -> Oracle:
        return cast(Oracle, spec.default_oracle())

    def check_spec(self, spec: SpecT) -> bool:
        return spec.default_oracle() is not None


class Wrapper(Forwarding[SpecT]):
    """An oracle that holds another, and forwards all that it leaves alone.

    Each method is forwarded by itself. So override `explore` to change what is played and `policy`
    to change what is recommended, `absorb` for the log and `update` for online episodes. The state
    is the inner oracle's, unless the wrapper defines `init_own`.

    Args:
        inner: The oracle to forward to.

    >>> import hybrid_jax as hj
    >>> class Timid(hj.Wrapper):
    ...     def explore(self, spec, state, rule, key):
    ...         return self.inner.policy(spec, state, "pessimism"), state
    >>> timid = Timid(hj.LinUCB(beta=1.0))
    >>> timid, timid.beta
    (Timid(inner=LinUCB(beta=1)), 1.0)
    """

    inner: Oracle

    def __post_init__(self) -> None:
        if not isinstance(self.inner, Oracle):
            raise TypeError(f"inner must be an Oracle, not {checks.kind_of(self.inner)}")

    def target(self, spec: SpecT) -> Oracle:
        return self.inner

    def check_spec(self, spec: SpecT) -> bool:
        return super().check_spec(spec) and self.inner.check_spec(spec)

    @property
    def fits(self) -> tuple[type, ...]:  # type: ignore[override]
        return self.inner.fits

    @property
    def traits(self) -> Traits:
        return self.inner.traits

    @property
    def is_scale_free(self) -> bool:
        return self.inner.is_scale_free

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "inner":
            raise AttributeError(name)
        return getattr(self.inner, name)
