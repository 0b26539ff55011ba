"""The audit's choice of model, and the forecast that follows it."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import hybrid_jax as hj
from tests.audit.logs import audit

PAYS = {
    "linear": lambda x, arms, random: random.normal(arms * x),
    "logistic": lambda x, arms, random: random.binomial(1, expit((arms - 0.5) * 4 * x - 2)),
    "kernel": lambda x, arms, random: random.normal(arms * np.sin(3 * x), 0.5),
}


def logged(model, propensity="p", **options):
    random = np.random.default_rng(0)
    x, arms = random.normal(size=2000), random.integers(2, size=2000)
    table = pd.DataFrame({"x": x, "arm": arms, "r": PAYS[model](x, arms, random), "p": 0.5})
    return hj.read_log(
        table, action="arm", reward="r", context="x", propensity=propensity, **options
    )


@pytest.mark.slow
@pytest.mark.parametrize("model", PAYS)
def test_the_audit_chooses_the_model_that_made_the_log(model):
    report = audit(logged(model))
    assert report.model.name == model
    assert f"The {model} model was chosen" in " ".join(str(report).split())
    assert report.to_dict()["model"]["name"] == model
    assert not report.misfit


@pytest.mark.slow
def test_the_policy_that_is_judged_is_the_one_that_a_learner_serves():
    random, grid = np.random.default_rng(0), np.linspace(-2, 2, 401)
    x, arms = random.uniform(-2, 2, 2000), random.integers(2, size=2000)
    paid = random.normal(np.where(arms, x**2, 1.3), 0.5)
    log = hj.BanditLog.from_arrays(x[:, None], arms, paid, [0.5] * 2000)
    report, learner = audit(log), hj.Learner.from_log(log)
    assert (report.decision.action, report.model.oracle) == ("deploy", learner.oracle)
    assert report.coverage["recommended"][1] == pytest.approx(learner.recommend(log).mean())
    earned = np.where(learner.recommend(grid[:, None]), grid**2, 1.3).mean()
    assert earned > report.held_out.policy.lower > paid.mean()


@pytest.mark.slow
def test_without_propensities_the_chosen_model_judges_the_policy():
    held = audit(logged("kernel", propensity=None)).held_out
    x = np.random.default_rng(1).normal(size=5000)
    earned = (held.learner.recommend({"x": x}) * np.sin(3 * x)).mean()
    assert held.policy.lower < earned < held.policy.upper < held.policy.lower + 0.2


def test_without_propensities_a_column_that_the_arm_sets_stops_a_deployment():
    arms = np.random.default_rng(0).integers(3, size=900)
    log = hj.BanditLog.from_arrays(arms[:, None] ** 2, arms, arms + np.sin(np.arange(900)))
    report = audit(log)
    assert report.decision.action != "deploy"
    assert "determines 'x0'" in "".join(report.cautions)


@pytest.mark.slow
@pytest.mark.parametrize("model", ["logistic", "kernel"])
def test_the_forecast_follows_the_model(model):
    log, random = logged(model), np.random.default_rng(1)
    report = audit(log, n_online=200)
    x, many_arms = random.normal(size=(200, 1, 1)), np.arange(2)[:, None] + np.zeros(2000)
    means, regrets = PAYS[model](x, many_arms, random).mean(axis=-1), []
    for seed in range(6):
        learner, lost = hj.Learner.from_log(log.take(slice(0)), report.model.oracle, seed=seed), 0
        for row, own in zip(x.ravel(), means, strict=True):
            [arm] = learner.act({"x": row})
            learner.update({"x": row}, arm, float(PAYS[model](row, arm, random)))
            lost += own.max() - own[arm]
        regrets.append(lost)
    assert 0.5 < report.forecast.without_log.value / np.mean(regrets) < 2
    assert report.forecast.with_log.value < report.forecast.without_log.value / 3


@pytest.mark.slow
def test_arm_features_reach_the_forecast():
    log = logged("linear", arm_features=pd.DataFrame({"size": [0, 1, 0.9]}))
    report = audit(log, n_online=200)
    assert report.coverage["rows"][2] == 0
    assert not report.held_out.learner.spec.disjoint
    assert report.forecast.saved.value > 0
