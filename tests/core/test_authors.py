"""Agreement with the curves that the paper's authors' code gives (reference/authors.csv)."""

import math

import numpy as np
import pandas as pd
import pytest

import hybrid_jax as hj

TRIALS = 50


def test_the_papers_instances_are_the_authors(outside_file):
    with np.load(outside_file("reference/linear.npz")) as linear:
        np.testing.assert_allclose(hj.LinearBandit.paper().features, linear["features"], atol=1e-15)
        np.testing.assert_array_equal(hj.LinearBandit.paper().theta, linear["theta"])
    with np.load(outside_file("reference/tabular.npz")) as tabular:
        env = hj.TabularMDP.paper()
        np.testing.assert_allclose(env.transitions, tabular["transitions"], atol=1e-15)
        np.testing.assert_array_equal(env.rewards, tabular["rewards"])


def setting(experiment, metric, outside_file):
    if experiment == "linear":
        cap = math.inf if metric == "gap" else 1
        return hj.LinearBandit.paper(), hj.LinUCB(beta=5, bonus_cap=cap)
    if experiment == "tabular":
        return hj.TabularMDP.paper(), hj.UCBVI(beta=15**0.5, bonus_cap=1)
    with np.load(outside_file("reference/movielens.npz")) as factors:
        env = hj.DisjointBandit(factors["contexts"], factors["arm_parameters"])
    return env, hj.LinUCB(beta=10, bonus_cap=1, clip=(0, 1))


@pytest.mark.slow
@pytest.mark.parametrize("metric", ["regret", "gap"])
@pytest.mark.parametrize("experiment", ["linear", "tabular", "movielens"])
def test_every_row_agrees(experiment, metric, outside_file):
    rows = pd.read_csv(outside_file("reference/authors.csv"))
    rows = rows[(rows.experiment == experiment) & (rows.metric == metric)]
    env, oracle = setting(experiment, metric, outside_file)
    used = {}
    for (explore, k, n_offline), cell in rows.groupby(["explore", "k", "n_offline"]):
        result = hj.run(
            env,
            oracle,
            behavior=hj.Boltzmann(k),
            n_offline=n_offline,
            n_online=cell.episode.max(),
            trials=TRIALS,
            explore=explore,
            checkpoints=cell.episode,
        )
        for row in cell.itertuples():
            ours = result[metric].sel(episode=row.episode).values.ravel().astype(float)
            sd = ours.std(ddof=1)
            error = math.sqrt(sd**2 / TRIALS + max(sd, row.sd) ** 2 / row.trials)
            slack = 0.03 * row.mean if metric == "regret" else 0.15 * row.mean + 0.002
            used[k, n_offline, row.episode] = abs(ours.mean() - row.mean) / (4 * error + slack)
    print(f"{len(used)} rows, using at most {max(used.values()):.2f} of the allowance")
    assert len(used) == len(rows) > 0
    assert {row: share for row, share in used.items() if not share <= 1} == {}
