"""The combination lock with rich observations."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import scipy
from jaxtyping import Float, Int, PRNGKeyArray

from hybrid_jax.core.components import derived, static
from hybrid_jax.families.neural.environments.rollout import Observation
from hybrid_jax.families.neural.environments.step import Step, StepEnvironment
from hybrid_jax.families.neural.spec import VectorSpec
from hybrid_jax.maths import threefry
from hybrid_jax.maths.arrays import Array, lookup
from hybrid_jax.support import checks

DEAD, N_HIDDEN = 2, 3
NOISE, CONSOLATION = 0.1, 0.1
MAX_HORIZON = 1000


class LockState(NamedTuple):
    hidden: Int[Array, ""]
    step: Int[Array, ""]


class CombinationLock(StepEnvironment):
    """The lock of Song et al. (arXiv 2210.06718), which random actions all but never open.

    Each step has two good hidden states and a dead one. In a good state one action leads on, to
    either good state with equal probability, and the last such action earns 1. Any other leads to
    the dead state for good, and earns 0.1 with probability ½. Every episode terminates after
    `horizon` steps, and V* is 1.

    An observation joins the one-hot hidden state to the one-hot step, adds normal noise of 0.1,
    pads that to a power of two, and multiplies it by a Hadamard matrix. The expert undoes this.

    Args:
        horizon: H.
        n_actions: How many there are.
        seed: Chooses the right actions.

    Attributes:
        combination: The right action, over [steps, good states].

    >>> CombinationLock(horizon=20).spec
    VectorSpec(n_features=32, n_actions=10, horizon=20)
    """

    horizon: int = static(default=20)
    n_actions: int = static(default=10)
    seed: int = 0

    combination: Int[Array, "horizon 2"] = derived()

    def __post_init__(self) -> None:
        horizon = checks.integer("horizon", self.horizon, 1, MAX_HORIZON)
        n_actions = checks.integer("n_actions", self.n_actions, 2)
        combination = checks.random_state(self.seed).randint(n_actions, size=(horizon, DEAD))
        self._set(horizon=horizon, n_actions=n_actions, seed=np.uint32(self.seed))
        self._set(combination=combination.astype("int32"))

    @property
    def spec(self) -> VectorSpec:
        return VectorSpec(1 << (self._width - 1).bit_length(), self.n_actions, self.horizon)

    @property
    def optimal_value(self) -> float:
        return 1.0

    def reset(self, key: PRNGKeyArray) -> tuple[Observation, LockState]:
        coins, noise = threefry.split(key)
        state = LockState((threefry.uniform(coins, ()) < 0.5).astype("int32"), jnp.int32(0))
        return self._observe(state, noise), state

    def step(self, state: LockState, action: Int[Array, ""], key: PRNGKeyArray) -> Step:
        coins, noise = threefry.split(key)
        heads, is_alive = threefry.uniform(coins, ()) < 0.5, state.hidden != DEAD
        is_right = is_alive & (action == self._right_action(state))
        state = LockState(jnp.where(is_right, heads, DEAD).astype("int32"), state.step + 1)
        is_last = state.step >= self.horizon
        reward = jnp.where(is_right, is_last, CONSOLATION * (is_alive & heads))
        return self._observe(state, noise), state, reward, is_last

    def expert(self, observation: Observation) -> Float[Array, "actions"]:
        """The right action. In the dead state, where none is, any."""
        code = self._rotation.T @ observation
        state = LockState(code[:N_HIDDEN].argmax(), code[N_HIDDEN:-1].argmax())
        is_right = jnp.arange(self.n_actions) == self._right_action(state)
        return jnp.where(state.hidden == DEAD, 1 / self.n_actions, is_right)

    @property
    def _width(self) -> int:
        """The last observation has a step of its own."""
        return N_HIDDEN + self.horizon + 1

    @property
    def _rotation(self) -> Float[Array, "d width"]:
        return jnp.asarray(scipy.linalg.hadamard(self.spec.n_features)[:, : self._width], float)

    def _right_action(self, state: LockState) -> Int[Array, ""]:
        return lookup(self.combination, (state.step % self.horizon, state.hidden % DEAD))

    def _observe(self, state: LockState, key: PRNGKeyArray) -> Observation:
        places = jnp.arange(self._width)
        code = (places == state.hidden) | (places == N_HIDDEN + state.step)
        return self._rotation @ (code + NOISE * threefry.normal(key, places.shape))
