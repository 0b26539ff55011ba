"""The agent for any oracle: each method of the protocol, compiled once and in float64."""

import functools
import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Float, Int, PRNGKeyArray, UInt32

from hybrid_jax.agents.numpy_agent import NumPyOracle
from hybrid_jax.core.agent import DRAWS, Agent, Propensity, exact_propensity, sampled_propensity
from hybrid_jax.core.calls import (
    all_faults,
    answering,
    defines,
    first_state,
    pointing_to_conformance,
)
from hybrid_jax.core.components import is_built_in, overrides
from hybrid_jax.core.edition import Edition, edition
from hybrid_jax.core.oracle import Faults, Oracle, checked_bounds
from hybrid_jax.core.policies import Bounds, Context, Greedy, Policy, Rule
from hybrid_jax.core.spec import Spec, SpecT, StateT
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.maths.arrays import Array, Tree
from hybrid_jax.maths.choice import Preference, finite
from hybrid_jax.maths.compiler import precision
from hybrid_jax.maths.memory_maps import make_room

# Rows reach a program in padded batches of one size, so that no number of rows compiles again.
BATCH_ROWS, BATCH_ENTRIES = 256, 2**15

# An infinite bonus for an untried action is a common choice, and stands for this one.
HUGE = np.finfo(float).max / 2

#: What one row does: (oracle, spec, state, row) to (state, answer).
RowStep = Callable[[Oracle, Spec, Array, Array], tuple[Array, Array]]


def make_agent(oracle: Oracle[SpecT, StateT], spec: SpecT) -> Agent[SpecT, StateT]:
    """An agent with no data."""
    return oracle.numpy_agent(spec) or CompiledAgent(oracle, spec)


class CompiledAgent(Agent[SpecT, StateT]):
    def __init__(self, oracle: Oracle[SpecT, StateT], spec: SpecT, state: Any = None) -> None:
        super().__init__(oracle, spec, state)
        self._editions: dict[object, Edition] = {}
        self._settings: tuple[Spec | None, Any] = None, None
        self.state = self._call(first_state) if state is None else state

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_settings": (None, None)}

    def start(self, rng: np.random.Generator) -> None:
        if defines(self.oracle, self.spec, "start"):
            self.state = self._call(_start, self.state, rng.integers(2**32, size=2, dtype="uint32"))

    def learn(self, batches: Iterable[Trajectory], offline: bool) -> None:
        state, faults = self.state, None
        for steps in batches:
            if offline:
                # Each call copies the state, so one that stores its rows takes them all at once.
                room = self.spec.log_room(len(steps.reward), len(steps.reward))
                for part, _ in _padded(steps, size=room):
                    state = self._call(_absorb, state, part)
                continue
            for episodes in self.spec.split_episodes(steps):
                for part, count in _padded(episodes):
                    state, faults = self._call(_learn_online, state, part, count)
        if faults is None:
            state, faults = self._call(_refresh, state)
        for problem, failed in faults.items():
            if np.asarray(failed):
                raise ValueError(f"{self.oracle} cannot learn from these rows: {problem}")
        self.state = state

    def explore(self, contexts: Context, rng: np.random.Generator) -> tuple[Preference, Propensity]:
        # Keys come from aside, so that an oracle that ignores them meets the ties that others do.
        n_rows, before = 1 if contexts is None else len(contexts), self.state
        rows = (contexts, _keys_aside(rng, n_rows))
        self.state, preference = self._ask(_explore, rows)
        if contexts is None:
            return preference, exact_propensity(preference)

        def others(part: slice) -> np.ndarray:
            nonlocal before
            before, drawn = self._each(_redraw, before, (contexts[part], rows[1][part]), DRAWS)
            return drawn

        return preference, sampled_propensity(preference, others, DRAWS)

    def recommend(self, contexts: Context) -> Preference:
        return self._ask(_recommend, self._rows(contexts))[1]

    def bounds(self, contexts: Context) -> Bounds:
        bounds = self._each(_bounds, self.state, self._rows(contexts))[1]
        finite(np.clip(bounds[:3], -HUGE, HUGE))
        return jax.tree.map(lambda part: part[0], bounds) if contexts is None else bounds

    def enlarged(self, spec: SpecT) -> Self:
        # Outside a program, JAX compiles each operation. The built-in models can do without it.
        grower = answering(self.oracle, self.spec, "enlarge_state")
        takes_numpy = isinstance(grower, NumPyOracle) and is_built_in(grower)
        place = jax.device_get if takes_numpy else jax.device_put
        with precision("float64"):
            state = self.oracle.enlarge_state(self.spec, place(self.state), spec)
        larger = type(self)(self.oracle, spec, state)
        larger.state = larger._call(_refresh, state)[0]
        return larger

    def _call(self, function: Callable[..., Tree], *arguments: object) -> Tree:
        """`function(oracle, spec, *arguments)`, compiled from its code as first seen."""
        with jax.enable_x64(), pointing_to_conformance():
            if function not in self._editions:
                with precision("float64"):
                    self._editions[function] = edition(function, self.oracle, self.spec, *arguments)
            if self._settings[0] is not self.spec:  # taking them apart costs more than a step does
                leaves, structure = jax.tree.flatten((self.oracle, self.spec))
                self._settings = self.spec, (structure, jax.device_put(leaves))
            return _compiled(function, self._editions[function], *self._settings[1], *arguments)

    def _rows(self, contexts: Context) -> tuple[Context, np.ndarray]:
        return contexts, np.zeros(1 if contexts is None else len(contexts))

    def _ask(self, step: RowStep, rows: tuple[Context, np.ndarray]) -> tuple[StateT, Preference]:
        state, (scores, is_stochastic, fallback) = self._each(step, self.state, rows)
        preference = Preference(scores, bool(is_stochastic[0]), fallback)
        return state, preference.take(0) if rows[0] is None else preference

    def _each(
        self, step: RowStep, state: StateT, rows: Tree, cost: int = 1
    ) -> tuple[StateT, Array]:
        """`step` for each row in turn. `cost` is how many times as large as usual its answer is."""
        answers = []
        for batch, count in _padded(rows, cost * (self.spec.count_actions() or 1)):
            after, answer = self._call(_EachRow(step), state, batch, count)
            state, (leaves, structure) = state if after is None else after, jax.tree.flatten(answer)
            answers.append([np.asarray(part)[:count] for part in leaves])
        whole = answers[0] if len(answers) == 1 else map(np.concatenate, zip(*answers, strict=True))
        return state, jax.tree.unflatten(structure, whole)


def _padded(rows: Any, more_entries: int = 0, size: int | None = None) -> Iterable[tuple[Any, int]]:
    """Batches of one size, each with the number of its rows that are not padding."""
    leaves, structure = jax.tree.flatten(rows)
    entries = more_entries + sum(leaf[:1].size for leaf in leaves)
    size = 1 if rows[0] is None else size or min(max(BATCH_ENTRIES // entries, 1), BATCH_ROWS)
    for first in range(0, len(leaves[0]), size):
        count, batch = min(size, len(leaves[0]) - first), []
        for part in leaves:
            # The simulator's integers have 32 bits.
            batch.append(
                np.zeros((size, *part.shape[1:]), "int32" if part.dtype.kind == "i" else part.dtype)
            )
            batch[-1][:count] = part[first : first + count]
        yield jax.tree.unflatten(structure, batch), count


def _keys_aside(rng: np.random.Generator, n: int) -> UInt32[np.ndarray, "n 2"]:
    """Keys that follow from `rng` and leave it as it is. Threefry needs them only to differ."""
    first = np.uint64(hash(rng.bit_generator.state["state"]["state"]))
    return (first + np.arange(n, dtype="uint64")).view("uint32").reshape(n, 2)


@functools.partial(jax.jit, static_argnums=(0, 2))
def _compiled(
    function: Callable[..., Tree], code: Edition, structure: Any, settings: list, *arguments: object
) -> Tree:
    # Here these cost nothing once the function is compiled.
    make_room()
    with precision("float64"):
        return function(*structure.unflatten(settings), *arguments)


def _start(oracle: Oracle[SpecT, StateT], spec: SpecT, state: StateT, key: Array) -> StateT:
    return oracle.start(spec, state, _key(key))


def _absorb(oracle: Oracle[SpecT, StateT], spec: SpecT, state: StateT, steps: Trajectory) -> StateT:
    return oracle.absorb(spec, state, steps)


def _refresh(oracle: Oracle[SpecT, StateT], spec: SpecT, state: StateT) -> tuple[StateT, Faults]:
    state = oracle.refresh(spec, state)
    return state, all_faults(oracle, spec, state)


@dataclass(frozen=True)
class _EachRow:
    """A step for each of the first `count` rows of a batch. An unchanged state is None."""

    step: RowStep

    def __call__(
        self, oracle: Oracle, spec: Spec, state: StateT, rows: Array, count: int
    ) -> tuple[StateT | None, Array]:
        size, changes = len(jax.tree.leaves(rows)[0]), list[bool]()

        @jax.jit
        def one(oracle: Oracle, spec: Spec, state: StateT, row: Array) -> tuple[StateT, Array]:
            after, answer = self.step(oracle, spec, state, row)
            changes.extend(map(operator.is_not, *map(jax.tree.leaves, (state, after))))
            return after, answer

        def row(index: Int[Array, ""], carry: tuple[StateT, Array]) -> tuple[StateT, Array]:
            state, answer = one(oracle, spec, carry[0], jax.tree.map(lambda x: x[index], rows))
            return state, jax.tree.map(lambda all, own: all.at[index].set(own), carry[1], answer)

        answer = one.eval_shape(oracle, spec, state, jax.tree.map(lambda part: part[0], rows))[1]
        answers = jax.tree.map(lambda part: jnp.zeros((size, *part.shape), part.dtype), answer)
        state, answers = lax.fori_loop(0, count, row, (state, answers))
        return state if any(changes) else None, answers


def _learn_online(
    oracle: Oracle, spec: Spec, state: StateT, episodes: Trajectory, count: int
) -> tuple[StateT, Faults]:
    after = _EachRow(_update)(oracle, spec, state, episodes, count)[0]
    return _refresh(oracle, spec, state if after is None else after)


def _update(oracle: Oracle, spec: Spec, state: StateT, episode: Trajectory) -> tuple[StateT, None]:
    return oracle.update(spec, state, episode), None


def _bounds(oracle: Oracle, spec: Spec, state: StateT, row: Array) -> tuple[StateT, Bounds]:
    return state, Bounds(*jnp.broadcast_arrays(*checked_bounds(oracle, spec, state, row[0])[:3]))


def _recommend(oracle: Oracle, spec: Spec, state: StateT, row: Array) -> tuple[StateT, Preference]:
    policy = oracle.policy(spec, state, "pessimism")
    return state, _preference(oracle, spec, state, "pessimism", policy, row[0])


def _explore(oracle: Oracle, spec: Spec, state: StateT, row: Array) -> tuple[StateT, Preference]:
    policy, after = oracle.explore(spec, state, "optimism", _key(row[1]))
    return after, _preference(oracle, spec, state, "optimism", policy, row[0])


def _redraw(oracle: Oracle, spec: Spec, state: StateT, row: Array) -> tuple[StateT, Array]:
    """The scores under other keys. The state goes on as it did under the row's own."""
    keys = jax.random.split(jax.random.fold_in(_key(row[1]), 2**31 - 2), DRAWS - 1)
    scores = jax.vmap(lambda key: _explore(oracle, spec, state, (row[0], key))[1].scores)
    return _explore(oracle, spec, state, row)[0], scores(jax.random.key_data(keys))


def _preference(
    oracle: Oracle, spec: Spec, state: object, rule: Rule, policy: Policy, context: Context
) -> Preference:
    """A policy's rating of every action, for when some of them are not available."""
    if isinstance(policy, Greedy):
        fallback = None if policy.fallback is None else policy.fallback(context)
        return Preference(_bounded(policy.scores(context)), fallback=fallback)
    actions = spec.apply_policy(policy, context)
    if spec.is_stochastic(policy):
        return Preference(actions, is_stochastic=True)
    is_chosen = jnp.expand_dims(actions, -1) == jnp.arange(spec.count_actions() or 0)
    scores = jnp.zeros(is_chosen.shape)
    if defines(oracle, spec, "bounds"):
        bounds = oracle.bounds(spec, state, context)
        scores = jnp.broadcast_to(_bounded(bounds.score(rule)), is_chosen.shape)
        if _maximises_bounds(oracle, spec, rule):
            return Preference(scores, fallback=bounds.estimate if rule == "pessimism" else None)
    # The policy's own action leads, and the bounds, if there are any, rank the rest.
    scores = jnp.where(is_chosen, 2 * HUGE, scores)
    return Preference(jnp.where(is_chosen.any(axis=-1, keepdims=True), scores, jnp.nan))


def _maximises_bounds(oracle: Oracle, spec: Spec, rule: Rule) -> bool:
    """A table of actions hides its ties. They are those of the bounds, if that is all it reads."""
    chooser = answering(oracle, spec, "policy" if rule == "pessimism" else "explore")
    if rule != "pessimism" and not is_built_in(chooser.explore):
        return False
    is_planned = isinstance(chooser, NumPyOracle) and is_built_in(chooser.policy)
    return is_planned or not overrides(chooser, Oracle, "policy")


def _bounded(scores: Array) -> Float[Array, "..."]:
    return jnp.asarray(scores, "float64").clip(-HUGE, HUGE)


def _key(data: Array) -> PRNGKeyArray:
    return jax.random.wrap_key_data(data, impl="threefry2x32")
