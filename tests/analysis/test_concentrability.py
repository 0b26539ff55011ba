import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hybrid_jax as hj

METHODS = ["closed-form", "monte-carlo", "classical"]
LINEAR, TABULAR = hj.LinearBandit.paper(), hj.TabularMDP.paper()
seeds = st.integers(0, 10_000)


def random_policy(seed, shape):
    return np.random.default_rng(seed).dirichlet(np.full(shape[-1], 3.0), shape[:-1])


def stationary(seed, **options):
    staged = hj.TabularMDP.random(1, 3, 2, seed=seed)
    return hj.TabularMDP(staged.transitions[0], staged.rewards[0], horizon=4, **options)


def corridor(**options):
    """Two steps. The action is the next state, and state 1 pays."""
    moves = np.broadcast_to(np.eye(2), (2, 2, 2, 2))
    return hj.TabularMDP(moves, [[[0, 0], [0, 0]], [[0, 0], [1, 0.5]]], [1, 0], **options)


# The expected values are from an independent float64 implementation.
@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "k", "closed_form", "simulated"),
    [
        (LINEAR, 5, 2.880, 2.88),
        (LINEAR, -10, 71.23, 71.1),
        (TABULAR, 2, 7.914, 7.8),
        (TABULAR, 0, 16.36, 16.2),
    ],
)
def test_paper_instances(env, k, closed_form, simulated):
    behavior = hj.Boltzmann(k)
    assert hj.concentrability(env, behavior) == pytest.approx(closed_form, rel=3e-4)
    estimate = hj.concentrability(env, behavior, method="monte-carlo")
    assert estimate == pytest.approx(simulated, rel=0.06)  # four standard errors for the MDP


@pytest.mark.parametrize(("k", "expected"), [(2, 9.315), (0, 16.61)])
def test_paper_density_ratio(k, expected):
    ratio = hj.concentrability(TABULAR, hj.Boltzmann(k), method="classical")
    assert ratio == pytest.approx(expected, rel=3e-4)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "env",
    [
        LINEAR,
        hj.LinearBandit.random(1, 1, 1, noise=0),
        hj.DisjointBandit.random(2, 4, 3),
        hj.FreshLinearBandit([1.0, 0.0], n_arms=3),
        hj.TabularMDP.random(1, 1, 1),
        stationary(0, noise=0.5, terminal=[0, 0, 1]),
        corridor(),
    ],
)
@pytest.mark.parametrize("k", [math.inf, 1])
def test_a_policy_covers_itself(env, k, method):
    policy = hj.Boltzmann(k)
    value = hj.concentrability(env, policy, policy, method=method, trials=5)
    assert type(value) is float
    assert value == pytest.approx(1)


@given(seeds)
def test_linear_formulas(seed):
    env = hj.LinearBandit.random(3, 4, 3, seed=seed)
    rho, pi = random_policy(seed, (3, 4)), random_policy(seed + 1, (3, 4))
    mean_rho, mean_pi = (np.einsum("xa,xad->d", each, env.features) for each in (rho, pi))
    gram_rho, gram_pi = (
        np.einsum("xa,xad,xae->de", each, env.features, env.features) for each in (rho, pi)
    )
    inverse = np.linalg.inv(gram_rho)
    expected = (mean_pi @ inverse @ mean_pi) / (mean_rho @ inverse @ mean_rho)
    assert hj.concentrability(env, rho, pi) == pytest.approx(expected)
    largest = np.linalg.eigvals(inverse @ gram_pi).real.max()
    assert hj.concentrability(env, rho, pi, method="classical") == pytest.approx(largest)


@given(seeds, st.sampled_from(["closed-form", "classical"]))
def test_disjoint_is_shared_with_block_features(seed, method):
    env = hj.DisjointBandit.random(4, 3, 2, seed=seed)
    blocks = np.einsum("ab,xd->xabd", np.eye(3), env.contexts).reshape(4, 3, 6)
    shared, rho = hj.LinearBandit(blocks, env.arm_parameters.ravel()), random_policy(seed, (4, 3))
    expected = hj.concentrability(shared, rho, method=method)
    assert hj.concentrability(env, rho, method=method) == pytest.approx(expected)


@pytest.mark.parametrize("method", METHODS)
def test_units_and_redundant_features_change_nothing(method):
    env, units = hj.LinearBandit.random(3, 4, 3), np.array([1e9, 1, 1e-9])
    extra = np.stack([env.features[..., :2].sum(axis=-1), np.zeros((3, 4))], axis=-1)
    features = np.concatenate([env.features * units, extra], axis=-1)
    other = hj.LinearBandit(features, [*env.theta / units, 0, 0])
    expected = hj.concentrability(env, hj.Boltzmann(1), method=method)
    assert hj.concentrability(other, hj.Boltzmann(1), method=method) == pytest.approx(expected)


@pytest.mark.parametrize(
    "env",
    [
        hj.DisjointBandit.random(5, 3, 2),
        hj.TabularMDP.random(3, 3, 2, noise=1.0),
        stationary(1),
        stationary(2, noise=0.3, terminal=[0, 0, 1], start=[0.7, 0.3, 0]),
        corridor(),
    ],
)
def test_closed_form_is_the_limit_of_the_definition(env):
    behavior = hj.Boltzmann(-1)
    trials = 50 if isinstance(env, hj.DisjointBandit) else 20_000
    estimate = hj.concentrability(env, behavior, method="monte-carlo", trials=trials)
    assert estimate == pytest.approx(hj.concentrability(env, behavior), rel=0.06)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "env", [hj.LinearBandit([np.eye(2)], [1, 0]), hj.DisjointBandit([[1]], [[1], [0]]), corridor()]
)
def test_infinite_without_the_data(env, method):
    assert hj.concentrability(env, hj.Boltzmann(-math.inf), method=method) == math.inf


def test_rare_is_not_never():
    env = hj.LinearBandit([np.eye(2)], [1, 0])
    assert hj.concentrability(env, [1e-18, 1]) == pytest.approx(1e18)


def test_a_singular_log_can_cover_a_mean_feature_without_its_terms():
    env = hj.LinearBandit([[[1, 0], [0.5, 1], [0.5, -1]]], [1, 0])
    assert hj.concentrability(env, [1, 0, 0], [0, 0.5, 0.5]) == pytest.approx(0.25)
    assert hj.concentrability(env, [1, 0, 0], [0, 0.5, 0.5], method="classical") == math.inf


def test_a_behavior_whose_features_cancel_has_no_error_of_its_own():
    assert hj.concentrability(hj.LinearBandit([[[1], [-1]]], [1]), [0.5, 0.5]) == math.inf


def test_a_deterministic_model_gets_the_limit_of_faint_noise():
    # Under the uniform log, the optimal path's two steps have chances 1/2 and 1/4.
    assert hj.concentrability(corridor(), [0.5, 0.5]) == pytest.approx((2 + 4) / 2)
    assert hj.concentrability(corridor(noise=1e-3), [0.5, 0.5]) == pytest.approx((2 + 4) / 2)


def test_known_rewards_need_no_data_at_the_last_step():
    behavior = hj.Boltzmann(0).probabilities(TABULAR.action_values)
    behavior[-1] = hj.Boltzmann(-math.inf).probabilities(TABULAR.action_values[-1])
    assert math.isfinite(hj.concentrability(TABULAR, behavior))
    unknown = hj.TabularMDP(TABULAR.transitions, TABULAR.rewards, known_rewards=False)
    assert hj.concentrability(unknown, behavior) == math.inf


@pytest.mark.parametrize("method", ["closed-form", "classical"])
def test_choices_after_an_ending_do_not_matter(method):
    env, behavior = stationary(0, terminal=[0, 0, 1], noise=0.1), np.full((3, 2), 0.5)
    expected = hj.concentrability(env, behavior, method=method)
    behavior[2] = [0, 1]
    assert hj.concentrability(env, behavior, method=method) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"env": "linear"}, "env must be an Environment"),
        ({"env": hj.MountainCar()}, "env must be a linear or tabular model"),
        ({"behavior": [0.5, 0.5]}, "behavior must have shape"),
        ({"target": [0.5, 0.5]}, "target must have shape"),
        ({"target": np.ones(100)}, "target must sum to 1"),
        ({"method": "montecarlo"}, "Did you mean 'monte-carlo'"),
        ({"trials": 0}, "trials"),
        ({"n_offline": 0}, "n_offline"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        hj.concentrability(**{"env": LINEAR, "behavior": hj.Boltzmann(0)} | arguments)


@pytest.mark.slow
def test_an_oracles_errors_give_the_closed_forms():
    # With one context, U(π) after π's own log is U(ρ) after ρ's, so the two ratios are one.
    bandit, behavior = hj.DisjointBandit([[1.0]], [[1.0], [0.5], [0.0]]), [0.1, 0.5, 0.4]
    found = hj.concentrability(bandit, behavior, oracle=hj.LinUCB(beta=1, ridge=1e-3), trials=2000)
    assert found == pytest.approx(hj.concentrability(bandit, behavior), rel=0.2)

    # Elsewhere they differ by (U(ρ|ρ)/U(π|π))², which is near 1.
    mdp, behavior = hj.TabularMDP.paper(), hj.Boltzmann(2)
    found = hj.concentrability(mdp, behavior, oracle=hj.UCBVI())
    assert 1 / 1.5 < found / hj.concentrability(mdp, behavior) < 1.5
    with pytest.raises(ValueError, match="uses no oracle"):
        hj.concentrability(mdp, behavior, method="classical", oracle=hj.UCBVI())
