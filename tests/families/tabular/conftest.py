import gymnasium
import numpy as np
import pytest

import hybrid_jax as hj


@pytest.fixture(scope="session")
def lake():
    return hj.TabularMDP.from_gymnasium("FrozenLake-v1")


@pytest.fixture(scope="session")
def roll_out():
    """Play `act(step, state)` in Gymnasium itself, and give the columns of a log."""

    def play(env, act, episodes):
        env, rows = gymnasium.make(env) if isinstance(env, str) else env, []
        for episode in range(episodes):
            (state, _), step, over = env.reset(seed=0 if episode == 0 else None), 0, False
            while not over:
                action = int(act(step, state))
                following, reward, terminated, truncated, _ = env.step(action)
                rows.append((episode, state, action, reward, following, terminated))
                state, step, over = following, step + 1, terminated or truncated
        names = ["episodes", "states", "actions", "rewards", "next_states", "terminated"]
        return dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True))

    return play
