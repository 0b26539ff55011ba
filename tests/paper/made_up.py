"""Results written out by hand, so that tests know their right answers and compile nothing."""

import numpy as np
import xarray as xr

DIMS = ("oracle", "behavior", "n_offline", "trial", "episode")
EPISODES = np.array([0, 1, 10, 100])
TRIALS = 6
#: A different wobble for each cell, with a mean of 0 over trials.
WOBBLE = np.random.default_rng(0).normal(0, 0.01, (6, TRIALS))
WOBBLE -= WOBBLE.mean(axis=1, keepdims=True)

# Mean scores for: no log; k = ∞, 2 and 0 at N0 = 20; N0 = 10 and 40 at k = 2.
AS_THE_PAPER_SAYS = {"gap": [9, 1, 3, 5, 4, 2], "regret": [90, 70, 40, 20, 50, 30]}


def noisy(means):
    return np.array(means)[:, None] + WOBBLE


def experiment(gap=None, gap_uncertainty=None, regret=None):
    """A result of `reproduce` from each variable's values over [cells, trials] or, to vary them
    in time, over [cells, trials, episodes]."""
    given = {"gap": gap, "gap_uncertainty": gap_uncertainty, "regret": regret}
    variables = {}
    for name, values in given.items():
        values = noisy(AS_THE_PAPER_SAYS[name.partition("_")[0]]) if values is None else values
        if values.ndim == 2:
            values = values[..., None] * (EPISODES / 100 if name == "regret" else np.ones(4))
        variables[name] = (DIMS, values[None, [[0, 1], [0, 2], [0, 3]]])
        variables[f"{name}_by_size"] = (
            ("oracle", "log_size", "trial", "episode"),
            values[None, [0, 4, 2, 5]],
        )
    coords = {
        "oracle": ["UCBVI()"],
        "behavior": ["best", "middle", "last"],
        "k": ("behavior", [np.inf, 2, 0]),
        "n_offline": [0, 20],
        "log_size": [0, 10, 20, 40],
        "trial": np.arange(values.shape[1]),
        "episode": EPISODES,
    }
    return xr.Dataset(variables, coords)


def sweep(oracles=("A",), behaviors=("p", "q"), sizes=(0, 50), trials=5, episodes=EPISODES):
    """A result of `run`."""
    labels = [list(oracles), list(behaviors), list(sizes), np.arange(trials), list(episodes)]
    values = np.random.default_rng(1).uniform(1, 2, (2, *map(len, labels)))
    return xr.Dataset(
        {"regret": (DIMS, values[0]), "gap": (DIMS, values[1])},
        dict(zip(DIMS, labels, strict=True)),
        {"env": "World()", "format_version": 1},
    )
