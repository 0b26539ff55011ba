"""Algorithm 1 with an ensemble of Q-networks."""

from collections.abc import Callable
from dataclasses import KW_ONLY
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Float, PRNGKeyArray, UInt32

from hybrid_jax.core.components import static
from hybrid_jax.core.policies import Bounds
from hybrid_jax.core.serving import Traits
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.families.neural.buffer import BUFFER_SIZE, MAX_BUFFER_SIZE, ReplayBuffer
from hybrid_jax.families.neural.learning import NetworkOracle, Training, count_of
from hybrid_jax.families.neural.network import Params
from hybrid_jax.families.neural.scaling import Inputs, Returns
from hybrid_jax.families.neural.sizes import VectorSizes
from hybrid_jax.maths.arrays import Array, materialise
from hybrid_jax.support import checks

# The largest return, in a network's outputs. Were it 1, the optimiser's noise would swamp the
# differences between actions.
RETURN_SIZE = 10.0
# The penalty's softmax is blind to differences of less than about so many Bellman errors.
TEMPERATURE = 3.0


class EnsembleState(NamedTuple):
    training: Training
    inputs: Inputs
    replay: ReplayBuffer
    returns: Returns


class EnsembleQ(NetworkOracle):
    """Several Q-networks, whose mean is V̂ and whose standard deviation, times β, is Û.

    Each member is fitted to its own targets, from weights that lag behind. The spread shows
    where they disagree. It is not a confidence bound, and has no level. Observations and returns
    are standardised as they come, so no setting depends on their units.

    Args:
        beta: β.
        log_share: The fraction of each batch that comes from the log.
        members: How many networks there are.
        discount: γ, for learning alone: results hold plain returns.
        n_steps: The rewards in the target of an online transition. A logged one's has one.
        conservatism: The weight of a penalty, as in CQL (Kumar et al., 2020), on valuing other
            actions above those in the log. It is in units of the Bellman error, and fades with
            the log's fraction of all the data.
        updates: The gradient steps after each online episode.
        buffer_size: How many of the latest online transitions are kept, beside the whole log.
        offline_updates: The gradient steps on the log, before the first episode. By default one for
            each of its transitions, but between 4,000 and 50,000.
        batch_size: The transitions in each.
        hidden: The default network's layers. By default two, as wide as an observation but
            between 32 and 256.
        network: Your own: a pair `(init, apply)`, or a module with those methods, as in Flax.
            `init(key, observation)` gives one member's parameters, and `apply(params,
            observation)` its value of each action. Both get one standardised observation.
        learning_rate: Of the default optimiser, Adam. By default 0.003.
        optimizer: Your own, from Optax. Its parameters lead with an axis of members.

    >>> import optax
    >>> EnsembleQ(members=10, optimizer=optax.adamw(1e-3)).members
    10
    """

    beta: float = 1.0
    _: KW_ONLY
    log_share: float = 0.5
    members: int = static(default=4)
    discount: float = 0.99
    n_steps: int = static(default=3)
    conservatism: float = 0.5
    updates: int = 50
    buffer_size: int = static(default=BUFFER_SIZE)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(
            beta=checks.number("beta", self.beta, 0),
            log_share=checks.number("log_share", self.log_share, 0, 1),
            members=checks.integer("members", self.members, 1),
            discount=checks.number("discount", self.discount, 0, 1),
            n_steps=checks.integer("n_steps", self.n_steps, 1, 100),
            conservatism=checks.number("conservatism", self.conservatism, 0),
            updates=count_of("updates", self.updates),
            buffer_size=checks.integer("buffer_size", self.buffer_size, 1, MAX_BUFFER_SIZE),
        )

    @property
    def is_scale_free(self) -> bool:
        return True

    @property
    def traits(self) -> Traits:
        return super().traits._replace(discount=self.discount)

    def init(self, spec: VectorSizes) -> EnsembleState:
        data = (
            Inputs.blank(spec.n_features),
            ReplayBuffer.empty(spec, self.buffer_size),
            Returns.blank(),
        )
        return EnsembleState(self._untrained(spec, self.members, None), *data)

    def absorb(self, spec: VectorSizes, state: EnsembleState, steps: Trajectory) -> EnsembleState:
        return self._stored(state, steps, offline=True)

    def start(self, spec: VectorSizes, state: EnsembleState, key: PRNGKeyArray) -> EnsembleState:
        state = state._replace(training=self._untrained(spec, self.members, key))
        return self._fitted(spec, state, self._offline_updates(state.replay.logged))

    def update(self, spec: VectorSizes, state: EnsembleState, episode: Trajectory) -> EnsembleState:
        state = self._stored(state, episode, offline=False)
        return self._fitted(spec, state, self.updates * episode.valid.any())

    def bounds(self, spec: VectorSizes, state: EnsembleState, context: Array) -> Bounds:
        outputs = self._outputs(spec, state.training.averaged, state.inputs, context)
        unit = state.returns.unit / RETURN_SIZE
        return Bounds.around(unit * outputs.mean(axis=0), unit * self.beta * outputs.std(axis=0))

    def _stored(self, state: EnsembleState, steps: Trajectory, offline: bool) -> EnsembleState:
        return state._replace(
            inputs=state.inputs.including(steps),
            replay=state.replay.add(steps, offline=offline),
            returns=state.returns.including(steps, self.discount),
        )

    def _fitted(self, spec: VectorSizes, state: EnsembleState, updates: Array) -> EnsembleState:
        objective = partial(self._objective, spec, state, self._possible_values(state))
        return state._replace(training=self._trained(state.training, objective, updates))

    def _possible_values(self, state: EnsembleState) -> Float[Array, "2"]:
        """The least and the most that the buffer's rewards can add up to, in a network's units.

        Without these limits, the maximum in each target feeds on the networks' own errors.
        """
        rewards = state.replay.rows.reward  # 0 is in range too, since an episode may end
        extremes = jnp.stack([rewards.min(initial=0), rewards.max(initial=0)])
        return extremes / state.returns.unit * RETURN_SIZE / jnp.maximum(1 - self.discount, 1e-9)

    def _objective(
        self,
        spec: VectorSizes,
        state: EnsembleState,
        limits: Float[Array, "2"],
        lagging: Params,
        words: UInt32[Array, "batch"],
    ) -> Callable[[Params], Float[Array, ""]]:
        batch = state.replay.sample(words, self.log_share, self.n_steps, self.discount)
        future = self._outputs(spec, lagging, state.inputs, batch.next_observation).max(axis=1)
        reward = batch.reward / state.returns.unit * RETURN_SIZE
        targets = materialise(reward + batch.discount * future.clip(*limits))
        logged, online = state.replay.logged, state.replay.online
        penalty = batch.is_logged * self.conservatism * logged / (logged + online).clip(1)
        was_taken = batch.action == jnp.arange(spec.n_actions)[:, None]

        def loss(params: Params) -> Float[Array, ""]:
            values = self._outputs(spec, params, state.inputs, batch.observation)
            taken = jnp.where(was_taken, values, 0).sum(axis=1)
            error = materialise(lax.stop_gradient(abs(taken - targets).mean()) + 1e-8)
            # With the weights held fixed, this has the gradient of CQL's log-sum-exp.
            weights = lax.stop_gradient(jax.nn.softmax(values / (TEMPERATURE * error), axis=1))
            excess = (weights * values).sum(axis=1) - taken
            return ((taken - targets) ** 2 + penalty * error * excess).mean(axis=1).sum()

        return loss
