"""Programs written against commit d42aec9, for the models that 66c3642 lacked.

The files in `d42aec9/` were written with that commit installed. Never write them again.

python -m tests.released.programs_d42aec9 FOLDER
"""

import itertools
import json
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd

import hybrid_jax as hj

OFFERS = pd.DataFrame({"price": [1.0, 2.5, 4.0]}, index=["a", "b", "c"])
NEW_OFFER = {"d": {"price": 3.5}}
VISITORS = pd.DataFrame({"age": [25.0, 35.0, 45.0, 55.0], "city": ["Oslo", "Lyon"] * 2})

#: The oracle, and how its log differs from an ordinary one.
LEARNERS = {
    "default": (hj.LinUCB(), {}),
    "posterior": (hj.PosteriorSampling(), {}),
    "features": (hj.LinUCB(), {"has_features": True}),
    "features-fixed": (hj.LinUCB(beta=1.0), {"has_features": True}),
    "features-posterior": (hj.PosteriorSampling(), {"has_features": True}),
    "features-kernel": (hj.KernelUCB(landmarks=8), {"has_features": True}),
    "features-logistic": (hj.LogisticUCB(), {"has_features": True}),
    "learn-sound": (hj.LinUCB(max_bias="learn"), {}),
    "learn-stale": (hj.LinUCB(max_bias="learn"), {"is_stale": True}),
    "learn-fixed": (hj.LinUCB(beta=1.0, max_bias="learn"), {"is_stale": True}),
    "learn-forgets": (hj.LinUCB(max_bias="learn", half_life=400), {"is_stale": True}),
    "forgets": (hj.LinUCB(half_life=200), {}),
    "kernel": (hj.KernelUCB(landmarks=8), {}),
    "kernel-learn": (hj.KernelUCB(landmarks=8, max_bias="learn"), {"is_stale": True}),
    "kernel-forgets": (hj.KernelUCB(landmarks=8, half_life=200), {}),
    "logistic": (hj.LogisticUCB(), {}),
    "logistic-long": (hj.LogisticUCB(), {"size": 9000}),  # more rows than it keeps
}

_random = np.random.RandomState(0)
CLICKS = hj.LogisticBandit(_random.normal(size=(6, 3, 2)), [1.0, -0.5])
RUNS = {
    "linear": {
        "default": hj.LinUCB(),
        "posterior": hj.PosteriorSampling(),
        "learn": hj.LinUCB(max_bias="learn"),
        "forgets": hj.LinUCB(half_life=500),
    },
    "flexible": {"kernel": hj.KernelUCB(landmarks=4), "logistic": hj.LogisticUCB()},
}


def click_rates(visitors):
    """Each offer's, as [rows, offers]."""
    lean = (visitors["age"] - 40) / 20 + (visitors["city"] == "Oslo") / 2
    return 0.5 + 0.2 * np.outer(lean, OFFERS["price"] - 2.5) / 1.5


def rows(size, seed, is_stale=False):
    random = np.random.RandomState(seed)
    table = pd.DataFrame({"age": random.randint(20, 60, size) * 1.0})
    table["city"], offer = random.choice(["Oslo", "Lyon"], size), random.randint(3, size=size)
    rate = click_rates(table)[np.arange(size), offer]
    click = random.rand(size) < (1 - rate if is_stale else rate)
    return table.assign(offer=OFFERS.index[offer], click=click * 1.0)


def teach(learner, table, batch):
    for start in range(0, len(table), batch):
        part = table[start : start + batch]
        learner.update(part[["age", "city"]], part["offer"], part["click"])


def taught(oracle, size=200, is_stale=False, has_features=False):
    columns = {"action": "offer", "reward": "click", "context": ["age", "city"]}
    features = {"arm_features": OFFERS} if has_features else {}
    log = hj.read_log(rows(size, 0, is_stale), **columns, **features)
    learner = hj.Learner.from_log(log, oracle, seed=3)
    teach(learner, rows(140, 1), 140)
    teach(learner, rows(10, 2), 1)
    return learner


def carry_on(learner):
    teach(learner, rows(20, 3), 1)
    teach(learner, rows(1500, 4), 250)


def answers(learner):
    bounds = learner.bounds(VISITORS)
    found = {name: bounds[name].values.tolist() for name in ("estimate", "lower", "upper")}
    return found | {"n_rows": learner.n_rows, "trust": learner.trust}


def run(name, **options):
    sizes = {"n_offline": 30, "n_online": 1100, "checkpoints": [0, 10, 100, 1000, 1050, 1100]}
    return hj.run(CLICKS, RUNS[name], trials=1, seed=7, **sizes, **options)


def record(folder):
    from hybrid_jax.runner.tasks import Driver

    def two_blocks(driver, progress, advance=Driver.advance):
        """The log and the first 1,000 episodes, so that every trial is saved unfinished."""
        return itertools.islice(advance(driver, progress), 2)

    folder.mkdir()
    stored = {}
    for name, (oracle, options) in LEARNERS.items():
        learner = taught(oracle, **options)
        learner.save(folder / f"{name}.zip")
        saved = answers(learner)
        carry_on(learner)
        stored[name] = {"saved": saved, "later": answers(learner)}
        if options.get("has_features"):
            learner = hj.Learner.load(folder / f"{name}.zip")
            learner.add_arms(NEW_OFFER)
            stored[name]["grown"] = answers(learner)

    for name in ("default", "features"):
        worker = hj.Learner.load(folder / f"{name}.zip", seed=1)
        teach(worker, rows(12, 5), 4)
        worker.save(folder / f"{name}-worker.zip")  # it holds those rows, for `merge`
        stored[name]["worker"] = answers(worker)
    (folder / "answers.json").write_text(json.dumps(stored) + "\n")

    for name in RUNS:
        run(name).to_netcdf(folder / f"{name}.nc")
        with mock.patch.object(Driver, "advance", two_blocks):
            run(name, resume=folder / name)
        (folder / name / "lock-0").unlink(missing_ok=True)


if __name__ == "__main__":
    record(Path(sys.argv[1]))
