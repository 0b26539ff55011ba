"""The upper bounds of Theorems 3.1 and 3.2, and the floors of Theorem 5.1."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special

from hybrid_jax.paper.floors import MEAN_LENGTH, gap_of_error, squared_error_floor
from hybrid_jax.paper.theory import fit_bound, theory_notes
from tests.paper.made_up import EPISODES, experiment

# N0 / C for the six cells, with C = 1, 4 and 10 for the gap, and ∞, 5 and 20 for regret.
WORTH = {"gap": [0, 20, 5, 2, 2.5, 10], "regret": [0, 0, 4, 1, 2, 8]}


def on_the_bounds(gap_constant, regret_constant):
    sizes = {name: np.add.outer(worth, EPISODES).clip(1)[:, None] for name, worth in WORTH.items()}
    gap = gap_constant / np.sqrt(sizes["gap"])
    regret = regret_constant * EPISODES / np.sqrt(sizes["regret"])
    return experiment(gap, gap, regret).assign(
        concentrability=("behavior", [1, 4, 10]),
        suboptimal_concentrability_lower=("behavior", [np.inf, 5, 20]),
        suboptimal_concentrability_upper=("behavior", [np.inf, 6, 30]),
    )


@pytest.mark.parametrize(("variable", "constant"), [("gap", 3), ("regret", 7)])
def test_curves_on_the_bound_give_back_its_constant(variable, constant):
    fit = fit_bound(on_the_bounds(3, 7), variable)
    assert fit.constant == pytest.approx(constant)
    np.testing.assert_allclose(fit.fraction, 1)


def test_the_notes_say_where_the_bound_is_tight_and_how_loose_it_ends():
    result = on_the_bounds(3, 7)
    result["gap"].loc[{"behavior": "last", "n_offline": 20, "episode": 10}] *= 4
    gap, _, bracket = theory_notes(result)
    assert "constant 12, and is tight for [k=0] at episode 10" in gap
    assert "the means are 0.25 times the bound" in gap
    assert bracket.endswith("here it falls, then rises.")


@given(st.floats(1e-3, 0.7), st.floats(0, 1e3))
def test_the_floor_solves_the_fingerprinting_inequality(radius, signal):
    information = signal / radius**2

    def slack(error):
        return error + 2 * radius**2 * np.sqrt(information * error) - 2 * radius**2

    root = optimize.brentq(slack, 0, 3 * radius**2, xtol=1e-20)
    assert squared_error_floor(radius, information) == pytest.approx(root, rel=1e-6)


def test_the_best_estimate_stays_above_the_floor_and_meets_it_at_both_extremes():
    """With Gaussian data of precision n in each direction, the posterior mode's angle has a
    known mean cosine (Rice's distribution)."""
    signal = np.logspace(-5, 4, 50)
    quarter = signal / 4
    cosine = np.sqrt(np.pi * signal / 8) * (special.i0e(quarter) + special.i1e(quarter))
    ratios = 2 * (1 - cosine) / squared_error_floor(1.0, signal)
    assert (ratios > 1).all()
    np.testing.assert_allclose(ratios[[0, -1]], 1, atol=0.01)


@pytest.mark.parametrize("angle", [0.3, 1.5, np.pi])
def test_the_gap_of_an_error_matches_simulation(angle):
    features = np.random.default_rng(0).normal(size=(600_000, 2))
    features = features[np.linalg.norm(features, axis=1) <= 1]
    theta, guess = np.array([0.5, 0]), 0.5 * np.array([np.cos(angle), np.sin(angle)])
    means = features @ theta
    lost = means.clip(0) - means * (features @ guess > 0)
    error = ((guess - theta) ** 2).sum()
    assert gap_of_error(0.5, error) == pytest.approx(lost.mean(), rel=0.03)
    assert np.linalg.norm(features, axis=1).mean() == pytest.approx(MEAN_LENGTH, rel=0.003)
