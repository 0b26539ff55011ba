"""Sparse counts, against a tally of the same moves in a dense array."""

import jax
import numpy as np
from hypothesis import example, given, settings
from hypothesis import strategies as st

import hybrid_jax as hj
from hybrid_jax.families.tabular import counts

STATES, ACTIONS, STEPS, SLOTS = 5, 2, 8, 3
SPEC = hj.TabularSpec(
    STATES,
    ACTIONS,
    STEPS,
    rewards=np.zeros((1, STATES, ACTIONS)),
    stationary=True,
    has_endings=True,
    max_successors=SLOTS,
)
# A step is (state, action, next state, valid, terminated). Few origins make crowding likely.
STEP = st.tuples(
    st.integers(0, 2),
    st.integers(0, ACTIONS - 1),
    st.integers(0, STATES - 1),
    st.sampled_from([True, True, True, False]),
    st.sampled_from([False, False, False, True]),
)
absorb = jax.jit(counts.absorb)


@jax.jit
def as_dense(seen):
    """N(s, a, s′), read as a planner reads it."""
    moves = jax.vmap(lambda values: counts.sum_over_transitions(seen.at_step(0), values))
    return counts.by_state(SPEC, moves(np.eye(STATES))).transpose(1, 2, 0)


def fan_out(successors):
    return [(0, 1, successors[i % len(successors)], True, False) for i in range(STEPS)]


@settings(max_examples=100)
@given(st.lists(st.lists(STEP, min_size=STEPS, max_size=STEPS), min_size=1, max_size=3))
@example([fan_out([4, 0, 2])])
@example([fan_out([4, 0, 2, 1])])
@example([fan_out([1]), fan_out([4, 0, 2])])
def test_every_move_is_counted_or_raises_the_flag(episodes):
    seen, moves = counts.empty(SPEC, np), np.zeros((STATES, ACTIONS, STATES), int)
    visits = np.zeros((STATES, ACTIONS), int)
    for episode in episodes:
        state, action, following, valid, ended = map(np.array, zip(*episode, strict=True))
        steps = hj.Trajectory(
            state, action, np.zeros(STEPS), valid, np.arange(STEPS), following, ended
        )
        seen = absorb(SPEC, seen, steps)
        np.add.at(visits, (state, action), valid)
        np.add.at(moves, (state, action, following), valid & ~ended)

    seen, found = jax.device_get((seen, as_dense(seen)))
    overflows = (moves.any(axis=1).sum(axis=1) > SLOTS).any()
    assert counts.faults(seen) == {counts.OVERFLOW: overflows}
    np.testing.assert_array_equal(counts.by_state(SPEC, seen.visits[0]), visits)
    assert ((found == moves) | (found == 0)).all()
    assert found.sum() + seen.unplaced == moves.sum()
    assert overflows or (found == moves).all()
