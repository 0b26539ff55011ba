"""The finite-horizon tabular MDP."""

import dataclasses
from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int, PRNGKeyArray

from hybrid_jax.core.behaviors import Behavior
from hybrid_jax.core.components import derived, static
from hybrid_jax.core.environment import Environment
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.core.truth import PerAction
from hybrid_jax.data.log import MAX_HORIZON
from hybrid_jax.families.recipes import Seed, flat_dirichlet, random_source
from hybrid_jax.families.tabular.spec import TabularSpec
from hybrid_jax.families.tabular.truth import TabularTruth
from hybrid_jax.maths import threefry
from hybrid_jax.maths.arrays import Array, Scalar, lookup, materialise
from hybrid_jax.maths.planning import (
    SparseTransitions,
    occupancy,
    optimal_plan,
    over_steps,
    policy_values,
)
from hybrid_jax.maths.sampling import is_distribution, pick, random_words, thresholds, to_uniform
from hybrid_jax.support import checks

#: Uniform numbers, for the state at each step and the one after the last, and the reward noise.
TabularDraw = tuple[Float[Array, "*episodes horizon+1"], Float[Array, "*episodes horizon"] | None]

# A larger model works out a row's thresholds when it is visited, and so takes half the memory.
MAX_THRESHOLDS = 2**24


class TabularMDP(Environment[TabularSpec, TabularDraw]):
    """An MDP from arrays.

    Args:
        transitions: P(s′ | h, s, a) as [H, S, A, S]. Or [S, A, S] with `horizon`, for a model that
            is the same at every step, whose steps then pool their counts.
        rewards: Mean rewards, as [H, S, A] or [S, A] to match.
        start: The distribution of the first state. Uniform by default.
        horizon: H, for [S, A, S] transitions.
        known_rewards: Whether the agent is told the rewards. It is, unless there is `noise`.
        noise: Observed rewards are their means plus noise uniform on ±`noise`.
        terminal: A mask [S] of the states that end the episode on arrival.
        max_successors: For a large model whose states each lead to few others, at least that few,
            all actions taken together. Counts and policy values then cost those few, not S.

    >>> round(TabularMDP.paper().optimal_value, 6)
    2.674418
    """

    transitions: Float[Array, "*stages states actions states"]
    rewards: Float[Array, "*stages states actions"]
    start: Float[Array, "states"] = None
    _: dataclasses.KW_ONLY
    horizon: int = static(default=None)
    known_rewards: bool = static(default=None)
    noise: float = 0.0
    terminal: Bool[Array, "states"] = None
    max_successors: int | None = static(default=None)

    action_values: Float[Array, "horizon states actions"] = derived()
    losses: Float[Array, "horizon states actions"] = derived()
    reward_range: tuple[float, float] = derived()
    start_thresholds: Float[Array, "states"] = derived()
    next_thresholds: Float[Array, "*stages states actions states"] = derived()
    sparse: SparseTransitions | None = derived()
    unended: tuple[Array, Array] | None = derived()

    def __post_init__(self) -> None:
        self._check_model()
        self._check_options()
        is_traced = checks.is_traced(self.transitions, self.rewards, self.terminal)
        xp = jnp if is_traced else np
        self._set(unended=None if self.terminal is None else (self.transitions, self.rewards))
        if self.terminal is not None:
            over = self.terminal[:, None]
            stay = np.eye(len(over))[:, None]
            self._set(
                transitions=xp.where(over[..., None], stay, self.transitions),
                rewards=xp.where(over, 0.0, self.rewards),
            )
        transitions, rewards = map(xp.asarray, self._staged())
        is_small = self.transitions.size <= MAX_THRESHOLDS
        values = optimal_plan(transitions, rewards, self.horizon)[1]
        self._set(
            action_values=values,
            losses=values.max(axis=-1, keepdims=True) - values,
            reward_range=(self.rewards.min() - self.noise, self.rewards.max() + self.noise),
            start_thresholds=thresholds(self.start),
            next_thresholds=thresholds(self.transitions) if is_small else None,
            sparse=None if self.max_successors is None or is_traced else self._sparse_transitions(),
        )

    def _arguments(self) -> dict[str, object]:
        given = dict(zip(("transitions", "rewards"), self.unended or (), strict=False))
        return super()._arguments() | given

    def _check_model(self) -> None:
        given = checks.array("transitions", self.transitions)
        if given.ndim not in (3, 4) or (given.ndim == 3 and self.horizon is None):
            raise ValueError(
                "transitions must have shape [H, S, A, S], or [S, A, S] together with horizon=, "
                f"not {list(given.shape)}"
            )
        horizon = len(given) if self.horizon is None else self.horizon
        horizon = checks.integer("horizon", horizon, 1, MAX_HORIZON)
        axes = {"H": horizon} if given.ndim == 4 else {}
        axes |= {"S": given.shape[-3], "A": given.shape[-2]}
        self._set(
            transitions=checks.probabilities("transitions", given, **axes, next_S=axes["S"]),
            rewards=checks.array("rewards", self.rewards, **axes),
            horizon=horizon,
        )

    def _check_options(self) -> None:
        n_states, noise = self.rewards.shape[-2], checks.number("noise", self.noise, 0)
        start = np.full(n_states, 1 / n_states) if self.start is None else self.start
        is_traced = checks.is_traced(noise)
        known = not is_traced and noise == 0 if self.known_rewards is None else self.known_rewards
        if checks.flag("known_rewards", known) and not is_traced and noise > 0:
            raise ValueError("noise has no effect on rewards that are known: drop known_rewards")
        start = checks.probabilities("start", start, S=n_states)
        self._set(start=start, noise=noise, known_rewards=bool(known))
        if self.terminal is not None:
            mask = checks.array("terminal", self.terminal, S=n_states)
            if not checks.is_traced(mask) and not np.isin(mask, (0, 1)).all():
                raise ValueError("terminal must be a mask, with True or False for each state")
            self._set(terminal=mask > 0)

    def _sparse_transitions(self) -> SparseTransitions:
        transitions = self._staged()[0]
        needed = int(transitions.any(axis=2).sum(axis=-1).max())
        self._set(max_successors=checks.integer("max_successors", self.max_successors, needed))
        return SparseTransitions.of(transitions)

    @classmethod
    def random(
        cls, horizon: int, n_states: int, n_actions: int, *, seed: Seed = 0, **options: Any
    ) -> Self:
        """The paper's recipe: flat Dirichlet transitions, and rewards uniform on [0, 1].

        `seed` is a number, or a JAX key, which may be traced. `options` are the constructor's.
        """
        shape = checks.shape(
            horizon=horizon, n_states=n_states, n_actions=n_actions, n_next_states=n_states
        )
        random = random_source(seed)
        return cls(flat_dirichlet(random, shape), random.random_sample(shape[:3]), **options)

    @classmethod
    def paper(cls) -> Self:
        """The instance of the paper's Figure 1."""
        return cls.random(3, 5, 10, seed=1)

    @classmethod
    def from_gymnasium(cls, env: object, horizon: int | None = None, **options: Any) -> Self:
        """The model of a Gymnasium environment, or of its id, that exposes its transition table.

        `horizon` is the environment's time limit by default.
        """
        from hybrid_jax.families.tabular.environments.gymnasium_tables import gymnasium_arrays

        return cls(**gymnasium_arrays(env, horizon, options.pop("start", None)) | options)

    @property
    def optimal_value(self) -> float:
        """V*, averaged over the first state."""
        return self.truth().optimal_value

    @property
    def spec(self) -> TabularSpec:
        return TabularSpec(
            n_states=self.rewards.shape[-2],
            n_actions=self.rewards.shape[-1],
            horizon=self.horizon,
            reward_range=self.reward_range,
            rewards=self._staged()[1] if self.known_rewards else None,
            stationary=self.rewards.ndim == 2,
            has_endings=self.terminal is not None,
            max_successors=self.max_successors,
            terminal=self.terminal,
        )

    def draw(self, key: PRNGKeyArray, episodes: int) -> TabularDraw:
        n_states, n_noises = self.horizon + 1, 0 if self.known_rewards else self.horizon
        uniform = to_uniform(random_words(key, (episodes, n_states + n_noises)))
        noise = self.noise * (2 * uniform[:, n_states:] - 1) if n_noises else None
        return uniform[:, :n_states], noise

    def play(
        self, policy: Int[Array, "horizon states"], draw: TabularDraw
    ) -> tuple[Trajectory, Float[Array, ""]]:
        if policy.ndim == 3:
            # With no key to take the actions from, the draw's own bits make one.
            bits = (draw[0] * 2**24).astype("uint32")
            key = jnp.stack([bits[0], bits[1:].sum(dtype="uint32")])
            return self.play_stochastic(
                policy, draw, jax.random.wrap_key_data(key, impl="threefry2x32")
            )
        policy = materialise(policy)
        return self._rollout(lambda *place: lookup(policy, place), draw), self.gap(policy)

    def play_stochastic(
        self, policy: PerAction, draw: TabularDraw, key: PRNGKeyArray
    ) -> tuple[Trajectory, Float[Array, ""]]:
        return self._sampled_rollout(policy, draw, key), self.stochastic_gap(policy)

    def follow(self, behavior: Behavior, draw: TabularDraw, key: PRNGKeyArray) -> Trajectory:
        return self._sampled_rollout(behavior.probabilities(self.action_values), draw, key)

    def stochastic_gap(self, policy: PerAction) -> Float[Array, ""]:
        gap = (occupancy(self._staged()[0], self.start, policy) * self.losses).sum()
        return jnp.where(is_distribution(policy).all(), gap, jnp.nan)

    def gap(self, policy: Int[Array, "horizon states"]) -> Float[Array, ""]:
        if policy.ndim == 3:
            return self.stochastic_gap(policy)
        # V* − V is the expected sum of Q* shortfalls. Unlike the difference itself, that sum
        # loses nothing to cancellation, and is exactly 0 for an optimal policy.
        transitions = self.sparse or self._staged()[0]
        gap = (self.start * policy_values(transitions, self.losses, policy)).sum()
        return jnp.where(((policy >= 0) & (policy < self.rewards.shape[-1])).all(), gap, jnp.nan)

    def truth(self) -> TabularTruth:
        noisy = np.ones(len(self.start)) if self.terminal is None else ~self.terminal
        variance = noisy * self.noise**2 / 3
        return TabularTruth(self.action_values, self.spec, *self._staged(), self.start, variance)

    def _staged(self) -> tuple[Array, Array]:
        if self.rewards.ndim == 3:
            return self.transitions, self.rewards
        return self.transitions[None], self.rewards[None]

    def _sampled_rollout(
        self, policy: PerAction, draw: TabularDraw, key: PRNGKeyArray
    ) -> Trajectory:
        table, uniform = thresholds(policy), threefry.uniform(key, (self.horizon,))
        return self._rollout(lambda h, state: pick(lookup(table, (h, state)), uniform[h]), draw)

    def _rollout(self, act: Callable[[Scalar, Array], Array], draw: TabularDraw) -> Trajectory:
        uniform, noise = draw

        def step(state: Array, h: Scalar) -> tuple[Array, tuple[Array, ...]]:
            action = act(h, state)
            place = (h, state, action)[-self.rewards.ndim :]
            if self.next_thresholds is None:
                row = thresholds(lookup(self.transitions, place))
            else:
                row = lookup(self.next_thresholds, place)
            following = pick(row, uniform[h + 1])
            return following, (state, action, lookup(self.rewards, place), following)

        first = pick(self.start_thresholds, uniform[0])
        _, (states, actions, rewards, following) = over_steps(step, first, range(self.horizon), jnp)
        over = jnp.zeros(self.horizon, bool)
        was_over, ended = (
            (over, over)
            if self.terminal is None
            else (lookup(self.terminal, states), lookup(self.terminal, following))
        )
        rewards = rewards if noise is None else rewards + noise
        stages = jnp.arange(self.horizon, dtype="int32")
        return Trajectory(states, actions, rewards, ~was_over, stages, following, ended)
