"""A replay buffer: the whole log, and then a ring of the latest online transitions."""

from typing import NamedTuple, Self

import jax.numpy as jnp
from jaxtyping import Bool, Float, Int, UInt32

from hybrid_jax.core.oracle import Faults
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.families.neural.sizes import VectorSizes
from hybrid_jax.maths.arrays import Array, Scalar, lookup, materialise

BUFFER_SIZE, MAX_BUFFER_SIZE = 100_000, 2**30
LOG_IS_FULL = "the log has more steps than the spec's log_steps made room for"
NOT_FINITE = (
    "an observation or a reward is not finite, or a policy took an action that does not exist"
)


class StoredTransitions(NamedTuple):
    """Transitions. `follows` is whether one starts where the one before it led."""

    observation: Float[Array, "rows d"]
    action: Int[Array, "rows"]
    reward: Float[Array, "rows"]
    next_observation: Float[Array, "rows d"]
    terminated: Bool[Array, "rows"]
    follows: Bool[Array, "rows"]


class Minibatch(NamedTuple):
    """Stretches of up to n steps. Each is worth `reward` + `discount` · V(`next_observation`)."""

    observation: Float[Array, "batch d"]
    action: Int[Array, "batch"]
    reward: Float[Array, "batch"]
    discount: Float[Array, "batch"]
    next_observation: Float[Array, "batch d"]
    is_logged: Bool[Array, "batch"]


class ReplayBuffer(NamedTuple):
    """`logged` and `online` count all the transitions that were added, and `ring` is the number of
    rows, at the end, that the online ones take turns in."""

    rows: StoredTransitions
    logged: Int[Array, ""]
    online: Int[Array, ""]
    ring: Int[Array, ""]
    is_spoiled: Bool[Array, ""]

    @classmethod
    def empty(cls, spec: VectorSizes, ring: int) -> Self:
        n, zero = spec.log_steps + ring, jnp.int32(0)
        vectors, flags = jnp.zeros((n, spec.n_features)), jnp.zeros(n, bool)
        rows = StoredTransitions(
            vectors, jnp.zeros(n, "int32"), jnp.zeros(n), vectors, flags, flags
        )
        return cls(rows, zero, zero, jnp.int32(ring), jnp.array(False))

    @property
    def log_room(self) -> Int[Array, ""]:
        return len(self.rows.action) - self.ring

    @property
    def faults(self) -> Faults:
        return {LOG_IS_FULL: self.logged > self.log_room, NOT_FINITE: self.is_spoiled}

    def holds(self, places: Int[Array, "n"]) -> Bool[Array, "n"]:
        """Whether each of these rows has a transition in it."""
        online = places - self.log_room
        return jnp.where(
            online < 0, places < self.logged, online < jnp.minimum(self.online, self.ring)
        )

    def add(self, steps: Trajectory, *, offline: bool) -> Self:
        """With the valid steps."""
        before = self.logged if offline else self.online
        numbers = before + jnp.cumsum(steps.valid, dtype="int32") - 1
        count, outside = numbers[-1] + 1, len(self.rows.action)
        fits = numbers < self.log_room if offline else numbers >= count - self.ring
        places = jnp.where(steps.valid & fits, self._place(numbers, offline), outside)

        def stored(old: Array, new: Array) -> Array:
            return jnp.asarray(old).at[places].set(new.astype(old.dtype), mode="drop")

        parts = {
            x: stored(getattr(self.rows, x), getattr(steps, x))
            for x in StoredTransitions._fields[:-1]
        }
        rows = self.rows._replace(**parts)
        previous = self._place(jnp.maximum(numbers - 1, 0), offline).clip(max=outside - 1)
        follows = (lookup(rows.next_observation, previous) == steps.observation).all(axis=-1)
        follows &= ~lookup(rows.terminated, previous) & (numbers > 0)
        numbers_are_sound = jnp.isfinite(steps.reward) & (
            jnp.isfinite(steps.observation) & jnp.isfinite(steps.next_observation)
        ).all(axis=-1)
        return self._replace(
            rows=rows._replace(follows=stored(rows.follows, follows)),
            is_spoiled=self.is_spoiled | (steps.valid & ~numbers_are_sound).any(),
            **{"logged" if offline else "online": count},
        )

    def sample(
        self, words: UInt32[Array, "batch"], log_share: float, n_steps: int, discount: Scalar
    ) -> Minibatch:
        """A stretch for each random word. If one part of the buffer is empty, the other stands in.

        A stretch stops early where its episode does. One from the log is a single step, since the
        rewards after that are those of another policy.
        """
        fraction = jnp.where(self.online == 0, 1, jnp.where(self.logged == 0, 0, log_share))
        is_logged = jnp.arange(len(words)) + 0.5 < fraction * len(words)
        count = jnp.where(is_logged, self.logged, self.online)
        held = jnp.minimum(count, jnp.where(is_logged, self.log_room, self.ring)).clip(1)
        first = materialise(count.clip(1) - 1 - (words % held.astype("uint32")).astype("int32"))
        numbers = first + jnp.arange(n_steps, dtype="int32")[:, None]
        places = materialise(self._place(jnp.minimum(numbers, count - 1).clip(0), is_logged))
        rewards, follows = lookup(self.rows.reward, places), lookup(self.rows.follows, places)
        reward, weight, last, goes_on = rewards[0], discount, places[0], ~is_logged
        for i in range(1, n_steps):
            goes_on &= follows[i] & (numbers[i] < count)
            reward += jnp.where(goes_on, weight * rewards[i], 0)
            weight = jnp.where(goes_on, weight * discount, weight)
            last = jnp.where(goes_on, places[i], last)
        last = materialise(last)
        return Minibatch(
            lookup(self.rows.observation, places[0]),
            lookup(self.rows.action, places[0]),
            reward,
            jnp.where(lookup(self.rows.terminated, last), 0, weight),
            lookup(self.rows.next_observation, last),
            is_logged,
        )

    def with_room(self, spec: VectorSizes) -> Self:
        """The same transitions, with as much more room for the log as `spec` asks."""
        room = int(self.log_room)

        def longer(own: Array) -> Array:
            blank = jnp.zeros((spec.log_steps - room, *own.shape[1:]), own.dtype)
            return jnp.concatenate([own[:room], blank, own[room:]])

        return self._replace(rows=StoredTransitions(*map(longer, self.rows)))

    def _place(self, numbers: Int[Array, "*n"], is_logged: Array) -> Int[Array, "*n"]:
        return jnp.where(is_logged, numbers, self.log_room + numbers % self.ring.clip(1))
