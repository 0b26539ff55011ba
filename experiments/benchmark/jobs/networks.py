"""Q-networks on Mountain Car, here and in other libraries, at equal sizes."""

import time
from collections.abc import Callable
from importlib.metadata import version
from typing import Any

import numpy as np

from jobs.clock import best_seconds

BATCH, MEMBERS, EPISODES, HORIZON, STEPS_PER_UPDATE = 64, 4, 100, 200, 4
# An update is timed at the default width, and a trial at the only width that rejax's DQN takes.
NARROW, WIDE = (32, 32), (64, 64)


def _cpu_seconds(call: Callable[[], object], repeats: int) -> float:
    call()
    return best_seconds(call, repeats, time.process_time)


def update(updates: int, repeats: int) -> dict[str, Any]:
    """A run that trains on a log. Making the log and evaluating count against it."""
    import hybrid_jax as hj

    env, log = hj.ClassicControl("MountainCar-v0"), {"behavior": hj.Demonstrator(epsilon=0.3)}
    oracle = hj.EnsembleQ(members=MEMBERS, hidden=NARROW, batch_size=BATCH, offline_updates=updates)
    seconds = _cpu_seconds(
        lambda: hj.run(env, oracle, **log, n_offline=50, n_online=0, trials=1), repeats
    )
    return {"update": seconds / updates}


def d3rlpy_update(updates: int, repeats: int) -> dict[str, Any]:
    import d3rlpy

    random, n = np.random.default_rng(0), 50 * HORIZON
    data = d3rlpy.dataset.MDPDataset(
        random.normal(size=(n, 2)).astype("float32"),
        random.integers(3, size=n),
        -np.ones(n, "float32"),
        np.arange(n) % HORIZON == HORIZON - 1,
    )
    encoder = d3rlpy.models.VectorEncoderFactory(list(NARROW), use_layer_norm=True)
    config = d3rlpy.algos.DQNConfig(batch_size=BATCH, n_critics=MEMBERS, encoder_factory=encoder)
    agent = config.create(device="cpu:0")
    agent.build_with_dataset(data)

    def train() -> None:
        for _ in range(updates):
            agent.update(data.sample_transition_batch(BATCH))

    return {"version": version("d3rlpy"), "update": _cpu_seconds(train, repeats) / updates}


def trial(episodes: int, trials: int, repeats: int) -> dict[str, Any]:
    """Episodes that reach the flag are short, so the steps that they skip are charged pro rata."""
    import hybrid_jax as hj

    env, results = hj.ClassicControl("MountainCar-v0"), []
    oracle = hj.EnsembleQ(
        members=1, hidden=WIDE, batch_size=BATCH, updates=HORIZON // STEPS_PER_UPDATE
    )

    def play() -> None:
        results.append(
            hj.run(env, oracle, n_online=episodes, trials=trials, checkpoints=[episodes])
        )

    cpu, wall = _cpu_seconds(play, repeats), best_seconds(play, repeats)
    played = float(results[0]["steps"].mean()) / (episodes * HORIZON)
    return {"trial": cpu / trials / played, "wall": wall / trials / played}


def rejax_trial(episodes: int, repeats: int) -> dict[str, Any]:
    """It steps four environments at once for each update, and evaluates nothing."""
    import jax
    import rejax

    steps = episodes * HORIZON
    algorithm = rejax.DQN.create(
        env="MountainCar-v0",
        agent_kwargs={"activation": "relu"},
        num_envs=STEPS_PER_UPDATE,
        total_timesteps=steps,
        eval_freq=steps,
        batch_size=BATCH,
        buffer_size=steps,
        fill_buffer=0,
        ddqn=False,
        skip_initial_evaluation=True,
    ).replace(eval_callback=lambda *_: ())
    train = jax.jit(algorithm.train)
    seconds = _cpu_seconds(lambda: jax.block_until_ready(train(jax.random.PRNGKey(0))), repeats)
    return {"version": version("rejax"), "trial": seconds}
