"""An environment's public description, which also says what a policy for it is."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import jax
from jaxtyping import PRNGKeyArray

from hybrid_jax.core.layouts import Runnable
from hybrid_jax.core.policies import Context, Greedy, Policy
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.maths.arrays import Array, namespace
from hybrid_jax.maths.sampling import choose

if TYPE_CHECKING:
    from hybrid_jax.core.oracle import Oracle


class Spec(Runnable):
    """All that an oracle may know of an environment, and what a policy and a trajectory are.

    Whatever differs between families of models is a method here, so that the code above needs no
    switch. The defaults suffice to simulate an environment of a new kind with an oracle of its own.

    >>> class QueueSpec(Spec):
    ...     arrival_rate: float
    >>> QueueSpec(0.5).default_oracle() is None
    True
    """

    def count_actions(self) -> int | None:
        """How many actions there are, if they are numbered."""
        return None

    def default_oracle(self) -> "Oracle | None":
        """The oracle that is used where none is given."""
        return None

    def greedy_oracle(self) -> "Oracle | None":
        """The oracle that `HybridQ` stands for. By default the default one, with no bonus."""
        default = self.default_oracle()
        return default and default.replace(beta=0.0, bonus_cap=0.0)

    def posterior_oracle(self, **settings: Any) -> "Oracle | None":
        """The oracle that `PosteriorSampling` stands for, given its settings."""
        return None

    def greedy_policy(self, scores: Callable[[Context], Array]) -> Policy:
        """The policy that takes the action with the highest score."""
        raise TypeError(f"an oracle for {type(self).__name__} must define `policy`")

    def stochastic_policy(self, probabilities: Callable[[Context], Array]) -> Policy:
        """The policy that takes each action with these probabilities."""
        raise TypeError(f"{type(self).__name__} must define `stochastic_policy` for this oracle")

    def apply_policy(self, policy: Policy, context: Context) -> Array:
        """What a policy does in a context: its actions, or their probabilities."""
        return policy

    def is_stochastic(self, policy: Policy) -> bool:
        """Whether a policy gives probabilities of actions."""
        return False

    def sample_policy(self, policy: Policy, key: PRNGKeyArray) -> Policy:
        """A deterministic policy, drawn from a stochastic one."""
        return policy

    def along(self, values: Callable[[Context], Array], episode: Trajectory) -> Array:
        """Of a number for each action in a context, those of the actions that an episode took."""
        raise TypeError(f"{type(self).__name__} must define `along` for this analysis")


#: An oracle is generic in both, and an environment in the first.
SpecT = TypeVar("SpecT", bound=Spec)
StateT = TypeVar("StateT")


class NumberedActions(Spec):
    """A policy is a function from a context to an action, or to probabilities of the actions.

    Where there is no context it is that function's one value: a table over steps and states.
    """

    has_context: ClassVar[bool]

    def greedy_policy(self, scores: Callable[[Context], Array]) -> Policy:
        return self._policy(Greedy(scores))

    def stochastic_policy(self, probabilities: Callable[[Context], Array]) -> Policy:
        def in_every_place(context: Context) -> Array:
            found, shape = probabilities(context), (*self._places, self.count_actions())
            return namespace(found).broadcast_to(found, shape)

        return self._policy(in_every_place)

    def apply_policy(self, policy: Policy, context: Context) -> Array:
        if callable(policy) != self.has_context:
            return None
        return policy(context) if self.has_context else policy

    def is_stochastic(self, policy: Policy) -> bool:
        if isinstance(policy, Greedy):
            return False
        found = jax.eval_shape(lambda: self.apply_policy(policy, self.blank_context()))
        return getattr(found, "ndim", 0) > len(self._places)

    def sample_policy(self, policy: Policy, key: PRNGKeyArray) -> Policy:
        return self._policy(lambda context: choose(self.apply_policy(policy, context), key))

    def along(self, values: Callable[[Context], Array], episode: Trajectory) -> Array:
        if not self.has_context:
            table = values(None)
            return table[episode.stage % len(table), episode.observation, episode.action]
        return jax.vmap(lambda step: values(self.context_like(step.take(None)))[step.action])(
            episode
        )

    @property
    def _places(self) -> tuple[int, ...]:
        """The axes of a policy's actions."""
        return ()

    def _policy(self, function: Callable[[Context], Array]) -> Policy:
        return function if self.has_context else function(None)
