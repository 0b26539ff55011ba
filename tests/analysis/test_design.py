import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hybrid_jax as hj
from hybrid_jax.core.behaviors import RankTable

# Models of one shape share a compiled search.
MDP = hj.TabularMDP.random(2, 3, 4, seed=5)
BANDIT = hj.DisjointBandit([[1.0]], [[1.0], [0.5], [0.0]])
SIZES = {"n_offline": 300, "n_online": 3000}


def design(env, oracle=None, **options):
    return hj.design_behavior(env, oracle, **SIZES | options).table


def value(env, table):
    """What an episode earns, worked out from the raw arrays."""
    if not isinstance(env, hj.TabularMDP):
        return (table * env.means).sum(axis=1).mean()
    values = np.zeros(len(env.start))
    for h in reversed(range(env.horizon)):
        values = (table[h] * (env.rewards[h] + env.transitions[h] @ values)).sum(axis=1)
    return env.start @ values


def simulate(env, oracle, behaviors, trials=32, **sizes):
    """The final regret and the mean gap of each behavior."""
    sizes = SIZES | sizes
    result = hj.run(env, oracle, behavior=behaviors, trials=trials, seed=7, **sizes)
    cells = result.isel(oracle=0, n_offline=0).mean("trial")
    gap = cells["gap"].integrate("episode") / sizes["n_online"]
    return cells["regret"].isel(episode=-1).to_numpy(), gap.to_numpy()


@pytest.mark.slow
def test_a_bandit_design_beats_three_quarters_of_a_grid_of_all_logs():
    oracle, sizes = hj.LinUCB(beta=3.0), {"n_offline": 30, "n_online": 3000}
    grid = [np.array([[a, b, 5 - a - b]]) / 5 for a in range(6) for b in range(6 - a)]
    regret, _ = simulate(BANDIT, oracle, [design(BANDIT, oracle, **sizes), *grid], **sizes)
    assert regret[0] < np.quantile(regret[1:], 0.25)


@pytest.mark.slow
def test_the_weight_trades_regret_for_the_gap_in_simulation():
    oracle = hj.UCBVI(beta=3.0)
    designs = [design(MDP, oracle, objective=each) for each in ("regret", 0.3, "gap")]
    regret, gap = simulate(MDP, oracle, designs + [hj.Boltzmann(k) for k in (0, 5, 2, -2, -5)])
    assert regret[0] < regret[1] < regret[2]
    assert regret[0] < regret[3:].min()
    assert gap[2] <= gap[1] < gap[0]
    assert gap[2] < gap[3] / 10


@pytest.mark.slow
@pytest.mark.parametrize(("name", "weight"), [("regret", 0), ("gap", 1.0)])
def test_names_are_the_ends_of_the_weight(name, weight):
    np.testing.assert_array_equal(design(MDP, objective=name), design(MDP, objective=weight))


@pytest.mark.slow
@given(
    seed=st.integers(0, 1000), share=st.floats(0, 1), weight=st.floats(0, 1), noisy=st.booleans()
)
def test_the_floor_on_reward_holds(seed, share, weight, noisy):
    env = hj.TabularMDP.random(2, 3, 4, seed=seed, noise=0.5 * noisy)
    floor = share * env.optimal_value
    table = design(env, objective=weight, min_reward=floor, steps=30)
    assert table.min() >= 0
    np.testing.assert_allclose(table.sum(axis=-1), np.ones((2, 3)))
    assert value(env, table) >= floor - 1e-12


def test_a_floor_is_met_exactly_if_it_binds_and_changes_nothing_if_not():
    assert value(BANDIT, design(BANDIT)) < 0.9
    assert value(BANDIT, design(BANDIT, min_reward=0.9)) == pytest.approx(0.9)
    np.testing.assert_allclose(design(BANDIT, min_reward=-5), design(BANDIT))


@pytest.mark.slow
@pytest.mark.parametrize(("env", "best"), [(BANDIT, 1.0), (MDP, MDP.optimal_value)])
def test_the_highest_floor_is_the_optimal_value(env, best):
    assert value(env, design(env, min_reward=best)) == pytest.approx(best)
    with pytest.raises(ValueError, match=f"min_reward must be at most {best:.12g},"):
        design(env, min_reward=best + 1e-6)


@pytest.mark.slow
def test_the_new_log_fills_in_what_earlier_data_lack():
    oracle = hj.LinUCB(beta=5.0)
    assert design(BANDIT, oracle, n_offline=30, prior_visits=[[0, 1000, 0]])[0, 2] > 0.9
    assert design(BANDIT, oracle, n_offline=30, prior_visits=[[0, 0, 1000]])[0, 1] > 0.9


def test_a_log_that_must_stand_alone_shows_the_optimal_policy():
    table = design(MDP, hj.UCBVI(beta=3.0), n_online=0, objective="gap")
    np.testing.assert_array_equal(table.argmax(axis=-1), MDP.action_values.argmax(axis=-1))


@pytest.mark.slow
@pytest.mark.parametrize(
    "oracle", [None, hj.PosteriorSampling(), hj.LinUCB(beta=2.0, max_bias=0.1)]
)
def test_regret_wants_the_bad_arms_logged_and_the_gap_the_best(oracle):
    assert design(BANDIT, oracle, n_offline=30)[0, 0] < 0.1
    assert design(BANDIT, oracle, n_offline=30, n_online=0, objective="gap").argmax() == 0


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_the_units_of_reward_change_nothing(scale):
    scaled = hj.TabularMDP(MDP.transitions, scale * MDP.rewards)
    np.testing.assert_allclose(design(scaled), design(MDP), atol=1e-3)


def test_renaming_the_actions_renames_the_design():
    order = [2, 0, 3, 1]
    renamed = hj.TabularMDP(MDP.transitions[:, :, order], MDP.rewards[:, :, order])
    np.testing.assert_allclose(design(renamed), design(MDP)[..., order], atol=1e-3)


@pytest.mark.parametrize(
    "options",
    [{"n_offline": 0}, {"n_online": 0}, {"n_offline": 0, "n_online": 0}, {"n_online": 2**31 - 1}],
)
@pytest.mark.parametrize("env", [MDP, BANDIT])
def test_extreme_sizes(env, options):
    np.testing.assert_allclose(design(env, objective=0.5, steps=30, **options).sum(axis=-1), 1)


@pytest.mark.parametrize("arms", [[[1.0]], [[1.0], [1.0], [1.0]]])
def test_with_nothing_to_lose_the_log_is_uniform(arms):
    np.testing.assert_allclose(design(hj.DisjointBandit([[1.0]], arms)), 1 / len(arms))


def test_a_model_fitted_to_a_pilot_gives_a_design_for_the_real_environment():
    random = np.random.default_rng(0)
    arms = random.integers(3, size=3000)
    rewards = BANDIT.means[0, arms] + random.uniform(-1, 1, len(arms))
    model = hj.fit_model(hj.BanditLog.from_arrays(None, arms, rewards), max_contexts=1)
    oracle = hj.LinUCB(beta=5.0)
    np.testing.assert_allclose(design(model, oracle), design(BANDIT, oracle), atol=0.1)


@given(means=st.lists(st.integers(-2, 2), min_size=3, max_size=3))
def test_a_rank_table_gives_each_share_to_one_arm_even_under_ties(means):
    shares = RankTable([0.7, 0.2, 0.1]).probabilities(np.array(means, float))
    best_first = sorted(range(3), key=lambda arm: -means[arm])
    np.testing.assert_allclose(shares[best_first], [0.7, 0.2, 0.1])


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"objective": "regrets"}, ValueError, "objective"),
        ({"objective": 1.5}, ValueError, "objective"),
        ({"objective": math.nan}, ValueError, "objective"),
        ({"objective": None}, TypeError, "objective"),
        ({"n_offline": -1}, ValueError, "n_offline"),
        ({"n_online": [10]}, TypeError, "n_online"),
        ({"min_reward": math.nan}, ValueError, "min_reward"),
        ({"prior_visits": [1, 2, 3]}, ValueError, "prior_visits"),
        ({"prior_visits": [[1, -2, 3]]}, ValueError, "prior_visits"),
        ({"steps": 0}, ValueError, "steps"),
        ({"oracle": hj.UCBVI()}, TypeError, "oracle"),
        ({"env": "linear"}, TypeError, "env"),
        ({"env": hj.MountainCar()}, TypeError, "env"),
        ({"env": hj.DisjointBandit.random(1, 2, 600)}, ValueError, "too large"),
    ],
)
def test_bad_arguments(options, error, message):
    with pytest.raises(error, match=message):
        design(**{"env": BANDIT} | options)


@pytest.mark.slow
def test_fresh_features_get_a_design_by_rank_whose_floor_holds_on_new_arms():
    env = hj.FreshLinearBandit([1.0, 0.0], n_arms=3, noise=0.0)
    oracle = hj.LinUCB(beta=2.0)
    behavior = hj.design_behavior(env, oracle, min_reward=0.4, steps=30, **SIZES)
    assert behavior.table.shape == (3,)
    angles = np.random.default_rng(0).uniform(0, 2 * np.pi, (100_000, 3))
    means = np.cos(angles)
    assert (behavior.probabilities(means) * means).sum(axis=1).mean() > 0.4 - 0.05
    assert np.isfinite(simulate(env, oracle, [behavior], trials=2, n_online=30)).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "oracle", "n_offline", "k", "saving"),
    [
        (hj.TabularMDP.paper(), hj.UCBVI(beta=15**0.5, bonus_cap=1), 1000, -2, 0.08),
        (hj.LinearBandit.paper(), hj.LinUCB(beta=5, bonus_cap=1), 2000, -50, 0.10),
    ],
    ids=["tabular", "linear"],
)
def test_the_regret_design_beats_boltzmann_on_the_papers_instances(
    env, oracle, n_offline, k, saving
):
    """Each k is the best on the grid of experiments/design_frontier.py."""
    sizes = {"n_offline": n_offline, "n_online": 20_000}
    behaviors = [hj.design_behavior(env, oracle, **sizes), hj.Boltzmann(k)]
    regret, _ = simulate(env, oracle, behaviors, trials=16, **sizes)
    assert regret[0] < (1 - saving) * regret[1]
