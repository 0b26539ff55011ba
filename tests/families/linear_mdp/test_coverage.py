import itertools

import numpy as np
import pytest

import hybrid_jax as hj
from tests.families.linear_mdp.test_lsvi import as_linear

ENV = hj.LinearMDP.random(3, 4, 3, 3, seed=2, noise=0.2)


@pytest.mark.parametrize("method", ["closed-form", "classical"])
@pytest.mark.parametrize("k", [np.inf, 2, -3])
def test_one_hot_features_give_the_tabular_coefficient(k, method):
    mdp = hj.TabularMDP.random(3, 3, 2, noise=0.2)
    for target in (None, hj.Boltzmann(1)):
        found, expected = (
            hj.concentrability(env, hj.Boltzmann(k), target, method=method)
            for env in (as_linear(mdp, noise=0.2), mdp)
        )
        assert found == pytest.approx(expected)


@pytest.mark.parametrize("noise", [0, 0.5])
@pytest.mark.parametrize("method", ["closed-form", "classical"])
def test_one_step_gives_the_linear_bandits(noise, method):
    env = hj.LinearMDP.random(1, 5, 4, 3, noise=noise)
    found, expected = (
        hj.concentrability(each, hj.Boltzmann(-4), method=method)
        for each in (env, hj.LinearBandit(env.features, env.theta[0]))
    )
    assert found == pytest.approx(expected)
    assert found > 1.1


def test_the_closed_form_is_the_limit_of_the_definition():
    behavior = hj.Boltzmann(-10)
    found = hj.concentrability(ENV, behavior, method="monte-carlo", trials=20_000)
    assert found == pytest.approx(hj.concentrability(ENV, behavior), rel=0.06)
    assert found > 2


def test_features_cover_what_a_table_cannot():
    first = [1, 0, 0]
    assert hj.concentrability(ENV.tabular, first) == np.inf
    assert np.isfinite(hj.concentrability(ENV, first))


def test_the_bracket_holds_the_worst_of_all_policies():
    env, behavior = hj.LinearMDP.random(2, 3, 2, 3, noise=0.2), hj.Boltzmann(8)
    tables = (np.eye(2)[np.reshape(x, (2, 3))] for x in itertools.product([0, 1], repeat=6))
    worst = max(hj.concentrability(env, behavior, table) for table in tables)
    lower, upper = hj.concentrability_bracket(env, behavior, 0)
    assert lower == pytest.approx(worst)
    assert worst <= upper < np.inf
