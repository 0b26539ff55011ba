"""Models fitted to a log, against the worlds that made the logs."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hybrid_jax as hj
from tests.audit.logs import corridor, episodes


def draws(log, n, **options):
    return [hj.fit_model(log, sample=True, seed=seed, **options) for seed in range(n)]


def one_step(actions, rewards, **options):
    here = np.zeros(len(rewards), int)
    return hj.EpisodicLog.from_arrays(
        episodes=range(len(rewards)),
        states=here,
        actions=actions,
        rewards=rewards,
        next_states=here,
        **options,
    )


def test_a_large_bandit_log_gives_least_squares_and_its_errors():
    random = np.random.default_rng(0)
    contexts, arms = random.normal(size=(4000, 2)), random.integers(2, size=4000)
    rewards = random.normal(np.vecdot(contexts, np.array([[1, -2], [3, 0]])[arms]), 0.5)
    log = hj.BanditLog.from_arrays(contexts, arms, rewards)
    model, drawn = hj.fit_model(log), np.array([m.arm_parameters for m in draws(log, 100)])
    assert model.noise == pytest.approx(0.5 * np.sqrt(3), rel=0.05)
    for arm in (0, 1):
        x, y = contexts[arms == arm], rewards[arms == arm]
        np.testing.assert_allclose(model.arm_parameters[arm], np.linalg.lstsq(x, y)[0], atol=1e-3)
        errors = 0.5 * np.sqrt(np.diag(np.linalg.inv(x.T @ x)))
        np.testing.assert_allclose(drawn[:, arm].std(axis=0), errors, rtol=0.25)


def test_chance_differences_between_arms_are_not_taken_for_real_ones():
    arms = np.arange(10_000) % 40
    clicks = np.random.default_rng(0).random(10_000) < 0.005
    means = hj.fit_model(hj.BanditLog.from_arrays(None, arms, clicks * 1.0)).means[0]
    assert means.mean() == pytest.approx(clicks.mean(), rel=0.01)
    assert means.std() < (np.bincount(arms, clicks) / 250).std() / 2


@pytest.mark.parametrize("episodic", [False, True])
def test_an_arm_that_was_never_logged_is_drawn_like_the_others(episodic):
    arms, means = np.arange(2000) % 10, np.linspace(100, 110, 10)
    rewards = np.random.default_rng(0).normal(means[arms])
    if episodic:
        log = one_step(arms, rewards, action_labels=range(11))
        drawn = np.array([model.rewards[0] for model in draws(log, 60)])
    else:
        log = hj.BanditLog.from_arrays(None, arms, rewards, arms=range(11))
        drawn = np.array([model.means[0] for model in draws(log, 60)])
    np.testing.assert_allclose(drawn[:, :10].std(axis=0), 1 / np.sqrt(200), rtol=0.4)
    assert drawn[:, 10].mean() == pytest.approx(105, abs=1.5)
    assert drawn[:, 10].std() == pytest.approx(means.std(), rel=0.4)


@given(scale=st.sampled_from([1e-8, 1, 1e8]), shift=st.sampled_from([-1e4, 0, 3]))
def test_the_unit_of_reward_does_not_matter(scale, shift):
    arms = np.arange(60) % 3
    rewards = np.random.default_rng(0).normal(arms)
    for make, read in [
        (lambda paid: hj.BanditLog.from_arrays(None, arms, paid), lambda model: model.means),
        (lambda paid: one_step(arms, paid), lambda model: model.rewards),
    ]:
        plain, changed = (read(*draws(make(r), 1)) for r in (rewards, scale * (rewards + shift)))
        np.testing.assert_allclose(changed / scale - shift, plain, atol=1e-6)


def test_an_episodic_log_gives_its_frequencies():
    table = corridor(500)
    log = episodes(table)
    model, place = hj.fit_model(log), log.state_labels.index
    assert [log.state_labels[state] for state in np.flatnonzero(model.terminal)] == ["lost", "won"]
    assert (model.horizon, model.start[place("first")]) == (2, 1)
    went = table[table["action"] == "go"]
    doors = (went["next_state"] != "lost").groupby(went["state"]).mean()
    assert model.transitions[place("first"), 0, place("second")] == pytest.approx(doors["first"])
    assert model.optimal_value == pytest.approx(doors.prod())


def test_a_rare_reward_stays_with_the_move_that_earns_it():
    log = episodes(corridor(500))
    second, won = map(log.state_labels.index, ("second", "won"))
    models = draws(log, 100)
    for model in models:
        assert model.rewards[second, 0] == pytest.approx(model.transitions[second, 0, won])
    n = np.sum((log.states == second) & (log.actions == 0))
    paid = np.array([model.rewards[second, 0] for model in models])
    assert paid.std() == pytest.approx(np.sqrt(0.16 / n), rel=0.3)
    assert abs(paid.mean() - 0.8) < 3 * paid.std()


@pytest.mark.parametrize(("terminated", "value"), [(False, 3), (True, 1)])
def test_a_time_limit_is_not_an_ending(terminated, value):
    log = one_step([0], [1.0], terminated=[terminated])
    assert hj.fit_model(log, horizon=3).optimal_value == pytest.approx(value)


def test_steps_are_kept_apart_on_request():
    log = hj.EpisodicLog.from_arrays(
        episodes=[0] * 3, states=[0] * 3, actions=[0] * 3, rewards=[1, 2, 9], next_states=[0] * 3
    )
    assert hj.fit_model(log, stationary=False).rewards.ravel().tolist() == [1, 2, 9]
    assert hj.fit_model(log).rewards.item() == 4
    assert hj.fit_model(log, horizon=2).rewards.item() == 1.5


def test_steps_that_differ_are_kept_apart_unasked():
    here, paid = np.zeros(200, int), np.tile([1.0, 9.0], 100)
    log = hj.EpisodicLog.from_arrays(
        episodes=np.arange(200) // 2, states=here, actions=here, rewards=paid, next_states=here
    )
    assert hj.fit_model(log).rewards.ravel().tolist() == [1, 9]
    assert hj.fit_model(log, stationary=True).rewards.item() == 5


def test_a_log_that_changed_is_modelled_as_it_is_now():
    paid = np.random.default_rng(0).normal(np.repeat([4, 0], [600, 200]), 0.1)
    with pytest.warns(hj.DataWarning, match="those rows alone"):
        model = hj.fit_model(hj.BanditLog.from_arrays(None, [0] * 800, paid))
    assert abs(model.means).max() < 0.05


def test_what_cannot_be_fitted_is_refused_with_its_cause():
    log = hj.BanditLog.from_arrays(None, [0, 1], [0.0, 1.0])
    for bad, options, cause in [
        (log.take(slice(0)), {}, "no rows"),
        (log, {"max_contexts": 0}, "max_contexts"),
        (hj.BanditLog.from_arrays(None, [0], [1e200]), {}, "rescale"),
        (one_step([0], [1.0], state_labels=range(5000)), {}, "5,000 states"),
    ]:
        with pytest.raises(ValueError, match=cause):
            hj.fit_model(bad, **options)
