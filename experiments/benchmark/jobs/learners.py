"""Live learners on the same rows, and a large file from end to end."""

import random
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from jobs.clock import best_seconds

ARMS, FEATURES, BATCH_SIZES, LARGEST_BATCH, QUERIES = 20, 10, 40, 256, 50
NUMBERS = ["x0", "x1", "x2", "x3", "x4"]


def hybrid_jax(oracle: str, **sizes: int) -> dict[str, Any]:
    import hybrid_jax as hj
    from jobs.oracles import named

    build, own = hj.Learner, named(oracle)  # the package imports lazily

    def fit(contexts: np.ndarray, arms: np.ndarray, rewards: np.ndarray) -> hj.Learner:
        learner = build(ARMS, FEATURES, own)
        learner.update(contexts, arms, rewards)
        return learner

    return _time(fit, build.act, build.update, lambda one, rows: one.bounds(rows).upper, **sizes)


def mabwiser(**sizes: int) -> dict[str, Any]:
    from mabwiser.mab import MAB, LearningPolicy

    def fit(contexts: np.ndarray, arms: np.ndarray, rewards: np.ndarray) -> MAB:
        learner = MAB(list(range(ARMS)), LearningPolicy.LinUCB(alpha=1.0, l2_lambda=1.0))
        learner.fit(arms, rewards, contexts)
        return learner

    return _time(
        fit,
        lambda own, contexts: np.atleast_1d(own.predict(contexts)),
        lambda own, contexts, arms, rewards: own.partial_fit(arms, rewards, contexts),
        lambda own, contexts: [list(row.values()) for row in own.predict_expectations(contexts)],
        **sizes,
    )


def vowpal_wabbit(steps: int, repeats: int) -> dict[str, float]:
    """Its quickest contextual bandit, through its text format. Rows are written out beforehand."""
    from vowpalwabbit import Workspace

    rng, learner = np.random.default_rng(0), Workspace(f"--cb_explore {ARMS} --quiet")
    contexts = rng.normal(size=(steps, FEATURES))
    costs = (contexts @ rng.normal(size=(FEATURES, ARMS)) + rng.normal(size=(steps, 1))).tolist()
    rows = ["| " + " ".join(f"x{i}:{x:.6g}" for i, x in enumerate(row)) for row in contexts]

    def play() -> None:
        for row, cost in zip(rows, costs, strict=True):
            probabilities = learner.predict(row)
            [arm] = random.choices(range(ARMS), probabilities)
            learner.learn(f"{arm + 1}:{cost[arm]}:{probabilities[arm]} {row}")

    return {"step": best_seconds(play, 3 * repeats, time.process_time) / steps}


def _time(
    fit: Callable[..., Any],
    act: Callable[..., Any],
    update: Callable[..., None],
    upper: Callable[..., Any],
    rows: int,
    steps: int,
    repeats: int,
) -> dict[str, Any]:
    rng = np.random.default_rng(0)
    contexts, arms = rng.normal(size=(rows, FEATURES)), rng.integers(ARMS, size=rows)
    parameters, noise = rng.normal(size=(ARMS, FEATURES)), rng.normal(size=rows)
    rewards = np.einsum("nd,nd->n", contexts, parameters[arms]) + noise
    means = contexts[: max(steps, LARGEST_BATCH)] @ parameters.T

    # Few rows keep the bounds wide, so that a difference would show.
    learner = fit(contexts[:100], arms[:100], rewards[:100])
    for row in range(100, 100 + steps):
        update(learner, *(column[row : row + 1] for column in (contexts, arms, rewards)))
    bounds = np.ravel(upper(learner, contexts[-QUERIES:])).tolist()

    def step(batch: np.ndarray) -> None:
        chosen = act(learner, offered := contexts[batch])
        update(learner, offered, chosen, means[batch, chosen] + noise[batch])

    def seconds(call: Callable[[], object], repeats: int = repeats) -> float:
        return best_seconds(call, repeats, time.process_time)

    singles = list(np.arange(steps)[:, None])
    batches = map(np.arange, rng.choice(range(2, LARGEST_BATCH + 1), BATCH_SIZES, replace=False))
    return {
        "upper": bounds,
        "step": seconds(lambda: list(map(step, singles)), 3 * repeats) / steps,
        "new_batch": max(seconds(lambda batch=batch: step(batch), 1) for batch in batches),
        "fit": seconds(lambda: fit(contexts, arms, rewards)),
    }


def write_file(path: str, rows: int, repeats: int) -> dict[str, Any]:
    import duckdb

    numbers = ", ".join(f"round(random() * 100, 3) AS {name}" for name in NUMBERS)
    duckdb.sql(
        f"SELECT 'arm ' || hash(i) % {ARMS} AS arm, 'city ' || hash(i, 1) % 8 AS city, {numbers}, "
        f"(random() < 0.1)::INT AS click FROM range({rows}) AS rows(i)"
    ).write_csv(path)
    return {}


def fit_file(path: str, repeats: int) -> dict[str, Any]:
    from hybrid_jax import Learner, read_log

    start = time.perf_counter()
    log = read_log(path, action="arm", reward="click", context=[*NUMBERS, "city"])
    read = time.perf_counter()
    rows = Learner.from_log(log).n_rows
    return {"rows": rows, "read": read - start, "fit": time.perf_counter() - read}
