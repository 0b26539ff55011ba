"""Least-squares value iteration over vector observations, with one model for every step."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Bool, Float, Int, PRNGKeyArray

from hybrid_jax.core.components import static
from hybrid_jax.core.oracle import Faults, Oracle
from hybrid_jax.core.policies import Bounds
from hybrid_jax.core.serving import Traits
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.families.linear import ridge
from hybrid_jax.families.linear.parts import ILL_CONDITIONED, is_ill_conditioned
from hybrid_jax.families.linear.ridge import Ridge
from hybrid_jax.families.neural.buffer import (
    ReplayBuffer,
    StoredTransitions,
)
from hybrid_jax.families.neural.sizes import VectorSizes
from hybrid_jax.maths.arrays import Array, Tree, lookup, materialise

#: The sign of the bonus in the estimate, the lower bound and the upper bound.
SIDES = (0, -1, 1)
# The sweeps of value iteration after an online episode, each from where the last one left off.
ONLINE_SWEEPS = 5
CHUNK_ROWS = 1024


class DiscountedState(NamedTuple):
    """`weights` regress r + γV(s′) for each of `SIDES`. `rewards` are the least and the largest."""

    fit: Ridge
    replay: ReplayBuffer
    weights: Float[Array, "sides models d"]
    rewards: Float[Array, "2"]


class Chunk(NamedTuple):
    """Rows of the buffer as pulls of a bandit, and the features of the observations `after`."""

    number: Int[Array, ""]
    pulls: Trajectory
    goes_on: Bool[Array, "rows"]
    after: Float[Array, "rows #actions d"]


class DiscountedLSVI(Oracle[VectorSizes, DiscountedState]):
    """Least-squares value iteration, w = Λ⁻¹Σφ·(r + γV(s′)), over a replay buffer.

    The bonus β‖φ‖ in the Λ⁻¹ norm enters V, which is kept within the returns that the rewards so
    far allow, or a step beyond them. The settings are those of `LSVIUCB`.
    """

    beta: float | None
    bonus_cap: float | None
    ridge: float | None
    features: Callable[..., Array]
    discount: float
    buffer_size: int = static()

    fits = (VectorSizes,)

    @property
    def traits(self) -> Traits:
        return super().traits._replace(discount=self.discount)

    def init(self, spec: VectorSizes) -> DiscountedState:
        n, d = jax.eval_shape(lambda: self._features(spec, spec.blank_context())).shape
        models = 1 if n > 1 else spec.n_actions
        fit = ridge.empty(models, d, self._ridge)
        replay = ReplayBuffer.empty(spec, self.buffer_size)
        return DiscountedState(fit, replay, jnp.zeros((len(SIDES), models, d)), jnp.zeros(2))

    def absorb(
        self, spec: VectorSizes, state: DiscountedState, steps: Trajectory
    ) -> DiscountedState:
        return self._stored(state, steps, offline=True)

    def start(
        self, spec: VectorSizes, state: DiscountedState, key: PRNGKeyArray
    ) -> DiscountedState:
        return self._planned(spec, state, spec.horizon)

    def update(
        self, spec: VectorSizes, state: DiscountedState, episode: Trajectory
    ) -> DiscountedState:
        return self._planned(spec, self._stored(state, episode, offline=False), ONLINE_SWEEPS)

    def bounds(self, spec: VectorSizes, state: DiscountedState, context: Array) -> Bounds:
        phi = self._features(spec, context)[None]
        bonus = self._bonus(state, phi)
        estimate, lower, upper = _values(state.weights, phi, bonus)[:, 0]
        return Bounds(estimate, lower, upper, bonus[0])

    def faults(self, spec: VectorSizes, state: DiscountedState) -> Faults:
        return state.replay.faults | {ILL_CONDITIONED: is_ill_conditioned(state.fit, self._ridge)}

    def without_rows(self, spec: VectorSizes, state: DiscountedState) -> None:
        return None

    def enlarge_state(
        self, spec: VectorSizes, state: DiscountedState, larger: VectorSizes
    ) -> DiscountedState:
        return state._replace(replay=state.replay.with_room(larger))

    @property
    def _ridge(self) -> float:
        return 1.0 if self.ridge is None else self.ridge

    def _features(self, spec: VectorSizes, observation: Array) -> Float[Array, "#actions d"]:
        needed = inspect.signature(self.features).parameters.values()
        if sum(each.default is each.empty for each in needed) == 2:
            phi = jax.vmap(self.features, (None, 0))(observation, jnp.arange(spec.n_actions))
        else:
            phi = self.features(observation)
        phi = jnp.atleast_2d(jnp.asarray(phi, float))
        if phi.ndim > 2 or len(phi) not in (1, spec.n_actions):
            raise ValueError(
                f"features must give [d] or, from an observation alone, [A={spec.n_actions}, d], "
                f"not {list(phi.shape)}"
            )
        return phi

    def _bonus(
        self, state: DiscountedState, phi: Float[Array, "n #actions d"]
    ) -> Float[Array, "n actions"]:
        beta = _largest(state.rewards) if self.beta is None else self.beta
        bonus = ridge.bonus(ridge.leverage(state.fit, phi.reshape(-1, phi.shape[-1]).T), beta)
        return bonus.T.reshape(len(phi), -1).clip(max=self.bonus_cap)

    def _stored(self, state: DiscountedState, steps: Trajectory, offline: bool) -> DiscountedState:
        seen = jnp.append(state.rewards, jnp.where(steps.valid, steps.reward, 0))
        replay = state.replay.add(steps, offline=offline)
        return state._replace(replay=replay, rewards=jnp.array([seen.min(), seen.max()]))

    def _over_buffer(
        self,
        spec: VectorSizes,
        replay: ReplayBuffer,
        add: Callable[[Tree, Chunk], Tree],
        total: Tree,
    ) -> Tree:
        """Fold in each chunk that has any rows, so that an empty buffer costs next to nothing."""
        features = jax.vmap(partial(self._features, spec))

        def visit(number: Int[Array, ""], total: Tree) -> Tree:
            places = number * CHUNK_ROWS + jnp.arange(CHUNK_ROWS)
            held = replay.holds(places)

            def added() -> Tree:
                rows = StoredTransitions(*(lookup(part, places * held) for part in replay.rows))
                phi = features(rows.observation)
                phi = phi[jnp.arange(CHUNK_ROWS), rows.action % phi.shape[1]]
                pulls = Trajectory(jnp.where(held[:, None], phi, 0), rows.action, rows.reward, held)
                after = features(rows.next_observation)
                return add(total, materialise(Chunk(number, pulls, held & ~rows.terminated, after)))

            return lax.cond(held.any(), added, lambda: total)

        return lax.fori_loop(0, _count_chunks(replay), visit, total)

    def _planned(self, spec: VectorSizes, state: DiscountedState, sweeps: int) -> DiscountedState:
        """Λ is summed afresh, so that it holds the very rows that the buffer still does."""
        over_buffer = partial(self._over_buffer, spec, state.replay)
        models, d = state.weights.shape[1:]
        fit = ridge.empty(models, d, self._ridge)
        fit = over_buffer(lambda fit, chunk: ridge.absorb(fit, chunk.pulls), fit)
        state = state._replace(fit=ridge.refit(fit, self._ridge))
        bonuses = over_buffer(
            lambda table, chunk: table.at[chunk.number].set(self._bonus(state, chunk.after)),
            jnp.zeros((_count_chunks(state.replay), CHUNK_ROWS, spec.n_actions)),
        )
        span = jnp.minimum(spec.horizon, 1 / (1 - jnp.asarray(self.discount)))
        low, high = span * state.rewards + jnp.array([-1, 1]) * _largest(state.rewards)

        def add_targets(weights: Array, sums: Array, chunk: Chunk) -> Array:
            future = _values(weights, chunk.after, bonuses[chunk.number]).max(axis=-1)
            future = jnp.where(chunk.goes_on, self.discount * future.clip(low, high), 0)
            is_own = chunk.pulls.action % models == jnp.arange(models)[:, None]
            return sums + jnp.where(is_own, future[:, None], 0) @ chunk.pulls.observation

        def sweep(_: Array, weights: Array) -> Array:
            sums = over_buffer(partial(add_targets, weights), jnp.zeros_like(weights))
            return state.fit.theta + jnp.einsum("mde,sme->smd", state.fit.inverse, sums)

        return state._replace(weights=lax.fori_loop(0, sweeps, sweep, state.weights))


def _count_chunks(replay: ReplayBuffer) -> int:
    return -(-len(replay.rows.action) // CHUNK_ROWS)


def _values(
    weights: Float[Array, "sides models d"], phi: Float[Array, "n #actions d"], bonus: Array
) -> Float[Array, "sides n actions"]:
    means = jnp.einsum("smd,nad->snam", weights, phi).reshape(len(SIDES), len(phi), -1)
    return means + jnp.array(SIDES)[:, None, None] * bonus


def _largest(rewards: Float[Array, "2"]) -> Float[Array, ""]:
    """1 stands in until there has been a reward."""
    return abs(rewards).max() + ~rewards.any()
