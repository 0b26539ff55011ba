"""Checking the transitions that reach a tabular learner."""

from typing import Any

import numpy as np
from jaxtyping import Float, Int

from hybrid_jax.core.layouts import MAX_COUNT
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.data.episodic_log import EpisodicLog
from hybrid_jax.data.log import Episodes
from hybrid_jax.data.series_order import refuse_other_orders
from hybrid_jax.families.tabular import episodes
from hybrid_jax.families.tabular.spec import TabularSpec
from hybrid_jax.live.inputs import one_each, real_numbers
from hybrid_jax.live.vocabulary import Vocabulary

MAX_ENTRIES = 50_000_000
NO_STEPS = Trajectory(*(np.zeros(0, kind) for kind in (int, int, float, bool, int, int, bool)))


def within_limit(spec: TabularSpec) -> TabularSpec:
    for name, entries in [
        ("stages × states² × actions", spec.n_stages * spec.n_states**2 * spec.n_actions),
        ("horizon × states × actions", spec.horizon * spec.n_states * spec.n_actions),
    ]:
        if entries > MAX_ENTRIES:
            raise ValueError(f"{name} is {entries:,}, and the limit is {MAX_ENTRIES:,}")
    return spec


def logged_steps(log: EpisodicLog, states: Vocabulary, actions: Vocabulary) -> Trajectory:
    known = states.positions("the log", log.state_labels)
    chosen = actions.positions("the log", log.action_labels)[log.actions]
    here, there = known[log.states], known[log.next_states]
    return Trajectory(here, chosen, log.rewards, None, log.steps, there, log.terminated)


def given_steps(known: Vocabulary, choices: Vocabulary, *arguments: Any) -> Trajectory:
    """From the arguments of `update`, with numbers for labels."""
    states, actions, rewards, next_states, terminated, step = arguments
    if actions is None or rewards is None or next_states is None:
        raise TypeError("update needs states, actions, rewards and next_states, or a log alone")
    here, chosen = known.positions("states", states), choices.positions("actions", actions)
    there = known.positions("next_states", next_states)
    refuse_other_orders(states=states, actions=actions, rewards=rewards, next_states=next_states)
    return Trajectory(here, chosen, rewards, None, step, there, terminated)


def checked_steps(
    spec: TabularSpec, reward_range: tuple[float, float] | None, given: Trajectory
) -> Trajectory:
    n_rows = len(given.observation)
    steps = given._replace(
        action=one_each("actions", given.action, n_rows),
        reward=rewards_within(reward_range, given.reward, n_rows),
        valid=np.ones(n_rows, bool),
        stage=stages(spec, given.stage, n_rows),
        next_observation=one_each("next_states", given.next_observation, n_rows),
        terminated=whole_numbers("terminated", given.terminated, n_rows, 2, "True or False") == 1,
    )
    if steps.stage is None and n_rows:
        return steps._replace(stage=episodes.places(steps, spec.horizon))
    return steps


def relabelled(states: np.ndarray, actions: np.ndarray, steps: Trajectory) -> Trajectory:
    """Steps under other numbers, given the new number of each old one."""
    here, there = states[steps.observation], states[steps.next_observation]
    return steps._replace(observation=here, action=actions[steps.action], next_observation=there)


def step_numbers(spec: TabularSpec, step: object, n_rows: int) -> Int[np.ndarray, " rows"]:
    if step is None:
        raise TypeError("step is needed, because the learner is not stationary")
    wanted = f"a whole number from 0 to {spec.horizon - 1}, as the horizon is {spec.horizon}"
    return whole_numbers("step", step, n_rows, spec.horizon, wanted)


def stages(spec: TabularSpec, step: object, n_rows: int) -> Int[np.ndarray, " rows"] | None:
    """A stationary learner may learn from episodes longer than those that it plans."""
    if not spec.stationary:
        return step_numbers(spec, step, n_rows)
    if step is None:
        return np.zeros(1, np.intp) if n_rows == 1 else None
    steps = whole_numbers("step", step, n_rows, MAX_COUNT, "a whole number, at least 0")
    return np.minimum(steps, spec.horizon - 1)


def rewards_within(
    limits: tuple[float, float] | None, given: object, n_rows: int
) -> Float[np.ndarray, " rows"]:
    rewards = one_each("rewards", real_numbers("rewards", given), n_rows)
    low, high = limits or (-np.inf, np.inf)
    if (outside := (rewards < low) | (rewards > high)).any():
        row = outside.argmax()
        raise ValueError(
            f"rewards[{row}] is {rewards[row]:g}, outside reward_range ({low:g}, {high:g})"
        )
    return rewards


def whole_numbers(name: str, values: object, n_rows: int, stop: int, wanted: str) -> np.ndarray:
    """Numbers from 0 up to `stop`, given once for all rows or once for each."""
    values = real_numbers(name, values)
    values = np.full(n_rows, values) if values.ndim == 0 else one_each(name, values, n_rows)
    if (bad := (values % 1 != 0) | (values < 0) | (values >= stop)).any():
        raise ValueError(f"{name} must be {wanted}, not {values[bad][0]:g}")
    return values.astype(np.intp)


def is_loose(log: Episodes) -> bool:
    """Whether most episodes are one step that leads on to nothing."""
    is_alone = np.bincount(log.episodes)[log.episodes] == 1
    return 2 * int((is_alone & ~log.terminated).sum()) > log.n_episodes
