"""Small logs whose truth is known, and an audit that compiles nothing."""

import numpy as np
import pandas as pd

import hybrid_jax as hj

EPISODE_COLUMNS = {
    name: name for name in ("episode", "state", "action", "reward", "next_state", "terminated")
}


def audit(log, **options):
    return hj.audit(log, **{"n_online": 0, "quiet": True} | options)


def corridor(n_episodes, seed=0):
    """Two doors, each passed by "go" with probability 0.8. The second pays 1, so V* = 0.64.

    The logger goes half of the time, and earns 0.16. Anything else ends the episode.
    """
    random, rows = np.random.default_rng(seed), []
    for episode in range(n_episodes):
        for state, beyond in [("first", "second"), ("second", "won")]:
            action = str(random.choice(["go", "quit"]))
            following = beyond if action == "go" and random.random() < 0.8 else "lost"
            ended = following != "second"
            rows.append((episode, state, action, float(following == "won"), following, ended))
            if ended:
                break
    return pd.DataFrame(rows, columns=list(EPISODE_COLUMNS))


def episodes(table):
    return hj.read_log(table, **EPISODE_COLUMNS)
