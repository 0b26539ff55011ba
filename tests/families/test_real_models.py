"""The kernel and logistic oracles, a learned trust and forgetting, against plain references."""

import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, special, stats
from scipy.spatial.distance import cdist

import hybrid_jax as hj
from hybrid_jax.agents.compiled_agent import CompiledAgent, make_agent
from hybrid_jax.families.kernel.basis import Basis
from hybrid_jax.families.kernel.scales import left_out_errors
from hybrid_jax.families.linear import standard_ridge, trust
from hybrid_jax.families.logistic import fit as logistic

pytestmark = pytest.mark.filterwarnings("ignore:the (rewards|log-odds|kernel)|every")

ORACLES = {
    "kernel": hj.KernelUCB(landmarks=24),
    "logistic": hj.LogisticUCB(),
    "learn": hj.LinUCB(max_bias="learn"),
    "learn, beta": hj.LinUCB(beta=1, max_bias="learn", half_life=300),
    "logistic, all": hj.LogisticUCB(max_bias="learn", half_life=500, select_features=True),
    "select": hj.LinUCB(select_features=True),
    "draws": hj.PosteriorSampling(hj.KernelUCB(8, max_bias="learn"), spread=0.5),
    "forget": hj.LinUCB(half_life=100),
    "all": hj.KernelUCB(landmarks=8, max_bias="learn", half_life=500),
}


def clicks(n_rows, seed=0):
    random = np.random.default_rng(seed)
    x, arms = random.normal(size=(n_rows, 2)), random.integers(3, size=n_rows)
    return x, arms, 1.0 * random.binomial(1, special.expit(x[:, 0] * (arms - 1) - x[:, 1] ** 2))


def played(oracle, unit=1.0, origin=0.0):
    learner = hj.Learner(3, 2, oracle, seed=0)
    x, arms, rewards = clicks(130)
    learner.update(x[:70] * unit + origin, arms[:70], rewards[:70], offline=True)
    for row in zip(x[70:] * unit + origin, arms[70:], rewards[70:], strict=True):
        learner.update(*row)
    return learner


def table(learner, x):
    return learner.bounds(x).to_dataarray().values


def test_landmarks_give_the_kernel_of_the_ranks():
    rows = np.random.default_rng(0).permuted(np.tile(np.arange(21.0), (2, 1)), axis=1).T
    basis = Basis.blank(2, 12, np).placed(rows, 21).scaled(np.array([1.0, 2.0]), 3.0)
    # The means of the least five and of the greatest five are the ends.
    np.testing.assert_allclose(basis.ranks(rows), (rows - 2).clip(0, 16) / 16)
    scaled = basis.landmarks * basis.scale
    apart, psi = cdist(scaled, scaled), basis.features(2 + 16 * basis.landmarks)[:, :12]
    np.testing.assert_allclose(psi @ psi.T, (1 + apart) * np.exp(-apart), atol=2e-3)
    assert np.sqrt((apart**2).mean()) == pytest.approx(3)


def test_left_out_errors_are_those_of_refitting():
    x, arms, rewards = clicks(30)
    steps = hj.Trajectory.pulls(x, arms, rewards)
    fit = standard_ridge.refit(
        standard_ridge.absorb(standard_ridge.empty(hj.LinearSpec(3, 2, True), np), steps),
        standard_ridge.FitOptions(),
    )
    z, y = fit.scores(x.T).T, fit.standardiser.take(-1).scores(rewards)
    for i, error in enumerate(left_out_errors(fit, steps)):
        rest = (arms == arms[i]) & (np.arange(30) != i)
        theta = np.linalg.solve(z[rest].T @ z[rest] + np.diag(fit.penalty), z[rest].T @ y[rest])
        assert error == pytest.approx(y[i] - z[i] @ theta)


def test_the_kernel_learns_a_ring():
    random = np.random.default_rng(0)
    x, arms = random.normal(size=(1200, 2)), random.integers(2, size=1200)
    is_inside = (x**2).sum(axis=1) < 1.4
    learner = hj.Learner(2, 2, hj.KernelUCB(landmarks=48), seed=0)
    learner.update(x[:800], arms[:800], (arms == is_inside)[:800])
    assert ((table(learner, x[800:])[0, :, 1] > 0.5) == is_inside[800:]).mean() > 0.93


def test_an_arm_that_always_won_is_not_marked_down_because_the_others_are_rivals():
    random = np.random.default_rng(0)
    x, arms = random.normal(size=(1005, 2)), np.append(random.integers(2, size=1000), [2] * 5)
    learner = hj.Learner(3, 2, hj.KernelUCB(landmarks=32), seed=0)
    learner.update(x, arms, (arms == 2) | (arms == (x[:, 0] > 0)))
    estimate, lower, upper = table(learner, x[:200])[..., 2]
    assert estimate.mean() > 0.8
    assert ((lower <= 0.95) & (upper >= 0.95)).all()
    assert 2 in learner.act(x[:200])


@pytest.mark.parametrize("batches", [2, 50])
def test_the_rate_of_clicks_is_right_though_they_all_come_last(batches):
    random = np.random.default_rng(0)
    x = random.normal(size=(100_000, 3))
    paid = random.binomial(1, special.expit(-3 + 0.3 * x[:, 0]))
    order, learner = paid.argsort(kind="stable"), hj.Learner(1, 3, hj.LogisticUCB(), seed=0)
    for rows in np.array_split(order, batches):
        learner.update(x[rows], [0] * len(rows), paid[rows])
    assert table(learner, np.zeros(3))[0].item() == pytest.approx(special.expit(-3), rel=0.1)


@pytest.mark.parametrize("oracle", [hj.LinUCB, hj.LogisticUCB])
def test_a_level_that_has_been_forgotten_is_like_one_never_seen(oracle):
    random, found = np.random.default_rng(0), []
    for seen in (0.0, 1.0):
        learner = hj.Learner(1, 2, oracle(half_life=100), seed=0)
        for batch in range(60):
            x = np.c_[random.normal(size=100), seen * (batch < 3) * random.integers(2, size=100)]
            learner.update(x, [0] * 100, np.arange(100) % 3 == 0)
        found.append(table(learner, [[0, 1.0], [0, 0]]))
    np.testing.assert_allclose(*found, atol=0.03)


@pytest.mark.parametrize("oracle", [hj.LinUCB, hj.LogisticUCB])
def test_columns_that_show_nothing_get_little_weight(oracle):
    random = np.random.default_rng(0)
    x, arms = random.normal(size=(1500, 40)), random.integers(5, size=1500)
    means = special.expit(x[:, :1] * np.linspace(-1, 1, 5))
    paid, errors = random.binomial(1, means[range(1500), arms]), []
    for selects in (False, True):
        learner = hj.Learner(5, 40, oracle(select_features=selects), seed=0)
        learner.update(x, arms, paid)
        errors.append(np.mean((table(learner, x)[0] - means) ** 2))
    assert errors[1] < errors[0] / 2


def test_a_kernel_s_state_never_grows():
    learner = hj.Learner(3, 2, ORACLES["kernel"], seed=0)
    before = jax.tree.map(np.shape, learner.state)
    learner.update(*clicks(3000))
    assert jax.tree.map(np.shape, learner.state) == before


@pytest.mark.parametrize("kept", [8192, 100], ids=["all rows kept", "older rows folded"])
def test_logistic_estimates_are_those_of_maximum_likelihood(kept, monkeypatch):
    monkeypatch.setattr(logistic, "SAMPLE_ROWS", kept)
    random = np.random.default_rng(0)
    x = np.c_[np.ones(3000), random.normal(size=(3000, 2))]
    paid = random.binomial(1, special.expit(x @ [-2, 1, -0.5]))
    theta = optimize.minimize(lambda t: np.logaddexp(0, (1 - 2 * paid) * (x @ t)).sum(), [0] * 3).x
    p = special.expit(x @ theta)
    error = np.sqrt(np.vecdot(x[:9] @ np.linalg.inv((x.T * p * (1 - p)) @ x), x[:9]))
    learner = hj.Learner(1, 3, hj.LogisticUCB(), seed=0)
    for rows in np.array_split(np.arange(3000), 120):
        learner.update(x[rows], [0] * len(rows), paid[rows])
    estimate, _, upper = special.logit(table(learner, x[:9])[..., 0])
    assert (abs(estimate - x[:9] @ theta) < (0.25 if kept > 100 else 0.6) * error).all()
    np.testing.assert_allclose(upper - estimate, np.sqrt(2 * np.log(20)) * error, rtol=0.1)


@pytest.mark.parametrize("oracle", [hj.LogisticUCB(), hj.KernelUCB(landmarks=8)], ids=repr)
def test_an_arm_with_no_click_among_the_tested_rows_is_no_sign_of_a_wrong_model(oracle):
    random = np.random.default_rng(0)
    points, arms = random.uniform(size=(10_000, 1)), random.integers(30, size=10_000)
    log = hj.BanditLog.from_arrays(points, arms, random.binomial(1, 0.005, 10_000))
    learner = hj.Learner.from_log(log, oracle, seed=0)
    assert not learner.bounds(points[:1]).attrs


def test_logistic_refuses_other_rewards_and_keeps_to_0_and_1():
    learner = hj.Learner(2, 1, hj.LogisticUCB(), seed=0)
    with pytest.raises(ValueError, match="a reward is 2, outside"):
        learner.update([1, 2], [0, 1], [0, 2])
    learner.update(np.arange(-50, 50), [0] * 100, np.arange(-50, 50) > 0)  # separable
    found = table(learner, [-1e9, -3, 3, 1e9])
    assert 0 <= found.min() <= found.max() <= 1
    assert found[0, 1, 0] < 0.5 < found[0, 2, 0]


@given(st.integers(0, 999), st.floats(0.01, 1))
def test_the_evidence_for_a_fraction_of_the_log_is_the_likelihood_of_the_online_rows(
    seed, fraction
):
    z, penalty = np.random.default_rng(seed).normal(size=(12, 3)), np.array([0.5, 2.0])
    log, online = fraction * z[:8].T @ z[:8], z[8:].T @ z[8:]
    covariance = np.linalg.inv(log[:2, :2] + np.diag(penalty))
    x, y = z[8:, :2], z[8:, 2]
    predicted = stats.multivariate_normal(
        x @ covariance @ log[:2, 2], 0.7 * (np.eye(4) + x @ covariance @ x.T)
    )
    both, alone = (
        trust.evidence(sums[None], penalty, np.array(0.7)) for sums in (log + online, log)
    )
    assert both - alone == pytest.approx(
        predicted.logpdf(y) - stats.norm.logpdf(y, 0, 0.7**0.5).sum()
    )


@pytest.mark.parametrize("name", ["learn", "logistic, all", "draws"])
@pytest.mark.parametrize(("sign", "least", "most"), [(1, 1, 1), (-1, 0, 0.6)])
def test_a_log_counts_in_full_until_online_rows_contradict_it(name, sign, least, most):
    random, learner = np.random.default_rng(0), hj.Learner(2, 1, ORACLES[name], seed=0)
    x, arms = random.normal(size=2000), random.integers(2, size=2000)
    paid = random.binomial(1, special.expit(np.repeat([sign, 1], 1000) * 1.5 * x * arms))
    learner.update(x[:1000], arms[:1000], paid[:1000], offline=True)
    assert learner.trust == 1
    learner.update(x[1000:], arms[1000:], paid[1000:])
    assert least <= learner.trust <= most
    assert table(learner, [1.0])[0, 0, 1] == pytest.approx(0.8, abs=0.08)


def test_probes_find_an_arm_that_has_improved_where_the_log_would_never_go():
    random, learner = np.random.default_rng(0), hj.Learner(2, 1, ORACLES["learn"], seed=0)
    arms, regret = np.arange(8000) % 2, 0
    learner.update(np.ones(8000), arms, random.normal(1 - arms, 0.5), offline=True)
    for _ in range(500):
        [arm] = learner.act([1.0])
        learner.update([1.0], arm, random.normal(1 + arm, 0.5))
        regret += 1 - arm
    assert regret < 50


@pytest.mark.parametrize("batch", [1, 400])
def test_a_row_counts_half_after_a_half_life(batch):
    learner, rewards = (
        hj.Learner(1, 1, hj.LinUCB(beta=0, ridge=1e-9, half_life=100), seed=0),
        np.arange(400) < 300,
    )
    for rows in np.split(rewards, 400 // batch):
        learner.update(np.ones(batch), [0] * batch, rows)
    expected = np.average(rewards, weights=0.5 ** (np.arange(400)[::-1] / 100))
    assert table(learner, [1.0])[0].item() == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("name", ORACLES)
def test_each_saves_exactly_and_grows(name, tmp_path):
    learner, (x, arms, rewards) = played(ORACLES[name]), clicks(20, seed=1)
    learner.save(tmp_path / "saved")
    loaded, before = hj.Learner.load(tmp_path / "saved"), table(learner, x)
    assert repr(loaded.oracle) == repr(learner.oracle)
    for each in (learner, loaded):
        each.add_arms(3)
        np.testing.assert_allclose(table(each, x)[0, :, :3], before[0], atol=0.2)
        each.update(x, arms + 1, rewards)
    np.testing.assert_array_equal(table(loaded, x), table(learner, x))


@pytest.mark.parametrize("name", ORACLES)
def test_each_takes_in_a_new_level(name):
    rows = pd.DataFrame({"city": ["Oslo", "Lyon"] * 30, "arm": 0, "r": [0, 0, 0, 1] * 15})
    learner = hj.Learner.from_log(
        hj.read_log(rows, action="arm", reward="r", context="city"), ORACLES[name], seed=0
    )
    learner.update({"city": ["Rome"] * 100}, [0] * 100, [1] * 100)
    oslo, rome = table(learner, {"city": ["Oslo", "Rome"]})[0, :, 0]
    assert oslo < 0.5 < rome


@pytest.mark.parametrize("name", ["kernel", "logistic", "learn", "forget"])
@settings(max_examples=3)
@given(st.sampled_from([1e-6, -3.0, 1e6]), st.sampled_from([0, 1e3]))
def test_no_unit_or_origin_changes_the_bounds(name, unit, origin):
    x, origin = clicks(9, seed=1)[0], origin * unit
    moved = table(played(ORACLES[name], unit, origin), x * unit + origin)
    np.testing.assert_allclose(
        moved, table(played(ORACLES[name]), x), atol=0.03 if unit < 0 else 1e-5
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", ["kernel", "logistic", "learn", "logistic, all", "draws"])
def test_each_conforms_and_is_the_same_compiled(name):
    oracle, spec, (x, arms, rewards) = ORACLES[name], hj.LinearSpec(3, 2, True), clicks(130)
    hj.check_conformance(hj.LogisticBandit.random(20, 3, 2, rate=0.3), oracle)
    found = []
    for agent in make_agent(oracle, spec), CompiledAgent(oracle, spec):
        agent.learn([hj.Trajectory.pulls(x[:70], arms[:70], rewards[:70])], offline=True)
        for row in np.arange(70, 130)[:, None]:
            agent.learn_pull(hj.Trajectory.pulls(x[row], arms[row], rewards[row]))
        agent.learn([], offline=False)
        found.append(agent.bounds(x[:9, :, None])[:3])
    np.testing.assert_allclose(*found, atol=0.02)


@pytest.mark.slow
def test_a_logistic_bandit_has_its_rate():
    env = hj.LogisticBandit.random(100, 4, 3, rate=0.02, spread=1.5)
    assert env.means.mean() == pytest.approx(0.02)
    np.testing.assert_allclose(env.means, special.expit(env.features @ env.theta.T))
    log = hj.Boltzmann(0).collect(env, jax.random.key(0), 0, 50_000)
    assert set(np.unique(log.reward)) == {0, 1}
    assert log.reward.mean() == pytest.approx(0.02, abs=0.003)


def test_a_labelled_table():
    frame = pd.DataFrame({"size": [1.0, 3.0, 2.0], "colour": ["red", "red", "blue"], "same": 7})
    env = hj.LabelledBandit(frame, pd.Series(["b", "a", "b"]))
    assert (env.arms, env.spec.n_features) == (("a", "b"), 5)
    assert env.replace(contexts=frame[["size"]]).means.tolist() == [[0, 1], [1, 0], [0, 1]]
    for contexts, labels, cause in [
        (frame.assign(size=[1, None, 2]), "aab", "no 'size' in row 1"),
        (frame, "ab", "labels has 2 rows"),
        (frame, ["a", None, "b"], r"labels\[1\] is missing"),
    ]:
        with pytest.raises(ValueError, match=cause):
            hj.LabelledBandit(contexts, list(labels))


@pytest.mark.parametrize("apart", [1e-2, 1e-6])
def test_first_rows_that_are_nearly_alike_do_not_derail_a_logistic_fit(apart):
    random = np.random.default_rng(0)
    x, clicks = np.r_[0, apart, 0, random.normal(size=300)], 1.0 * (random.random(303) < 0.1)
    single, batch = (hj.Learner(2, 1, hj.LogisticUCB(), seed=0) for _ in range(2))
    for row in range(303):
        single.update(x[row], row % 2, clicks[row])
    batch.update(x, np.arange(303) % 2, clicks)
    np.testing.assert_allclose(*(y.bounds([0, 1]).estimate for y in (single, batch)), atol=0.02)
