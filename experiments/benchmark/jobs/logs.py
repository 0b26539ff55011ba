"""Reading, auditing and serving logs."""

import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import hybrid_jax as hj
from jobs.clock import best_seconds
from jobs.oracles import named

ROWS, ARMS = 10_000, 4
COLUMNS = {"action": "arm", "reward": "reward", "context": ["x", "y", "city"]}


def table(kind: str, rows: int = ROWS) -> pd.DataFrame:
    """Rare "clicks", or rewards that follow "curves"."""
    rng = np.random.default_rng(0)
    (x, y, noise), arm = rng.normal(size=(3, rows)), rng.integers(ARMS, size=rows)
    clicks = 1 * (rng.logistic(size=rows) < x * (arm - 1.5) - 3)
    reward = clicks if kind == "clicks" else np.sin(2 * x + arm) + noise / 2
    city = rng.choice(["Lyon", "Oslo", "Rome"], rows)
    return pd.DataFrame({"arm": arm, "x": x, "y": y, "city": city, "reward": reward})


def first_audit(kind: str, n_online: int | None, repeats: int) -> dict[str, Any]:
    example = {"action": "offer", "reward": "profit", "context": ["age", "device"]}
    source, columns = (hj.example_log(), example) if kind == "example" else (table(kind), COLUMNS)
    log, start = hj.read_log(source, **columns), time.perf_counter()
    report = hj.audit(log, n_online=n_online, quiet=True)
    return {"first": time.perf_counter() - start, "model": report.model.name}


def folder(files: int, repeats: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as name:
        for number, part in table("curves", 100 * files).groupby(lambda row: row // 100):
            part.to_csv(Path(name) / f"part-{number:03}.csv", index=False)
        return {"read": best_seconds(lambda: hj.read_log(name, **COLUMNS), min(repeats, 2))}


def new_level(oracle: str, repeats: int) -> dict[str, float]:
    learner = hj.Learner.from_log(hj.read_log(table("curves"), **COLUMNS), named(oracle))

    def step(city: str) -> None:
        row = {"x": 0.0, "y": 1.0, "city": city}
        learner.update(row, learner.act(row), 1.0)

    step("Lyon")
    return {"seconds_of_steps": best_seconds(lambda: (step("Bern"), step("Bern")))}
