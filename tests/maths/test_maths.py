"""Properties of the numerical building blocks, against NumPy, SciPy and brute force."""

import itertools
import math

import jax
import numpy as np
import pytest
import scipy.special
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

import hybrid_jax as hj
from hybrid_jax.families.linear import ridge
from hybrid_jax.maths import arrays, choice, linalg, planning, products, sampling
from hybrid_jax.maths.sums import Sum
from tests.core import plain

generators = st.integers(0, 2**32 - 1).map(np.random.default_rng)
JITTED = {}


def in_jax(function, *arguments):
    with jax.enable_x64(True):
        return jax.device_get(JITTED.setdefault(function, jax.jit(function))(*arguments))


def positive_definite(random, *shape):
    factors = random.normal(size=(*shape, 2 * shape[-1]))
    return factors @ factors.mT + 0.1 * np.eye(shape[-1])


@given(st.lists(st.sampled_from([-math.inf, -1.0, 0.0, 2.5]), min_size=6, max_size=6))
def test_best_is_argmax_with_ties_going_to_the_first(scores):
    assert in_jax(choice.best, np.array(scores)) == (max(scores), np.argmax(scores))


@pytest.mark.parametrize("n", [1, 16, 17, 300])
def test_column_sums(n):
    rows = np.random.default_rng(n).normal(size=(2, n, 3))
    np.testing.assert_allclose(in_jax(arrays.column_sums, rows), rows.sum(axis=1), atol=1e-12)


@given(generators)
def test_factorisations_match_lapack(random):
    matrices, targets = positive_definite(random, 2, 5), random.normal(size=(2, 5, 3))
    for ours, theirs in [
        (in_jax(linalg.solve, matrices, targets), np.linalg.solve(matrices, targets)),
        (in_jax(linalg.cholesky, matrices), np.linalg.cholesky(matrices)),
        (in_jax(linalg.log_determinant, matrices), np.linalg.slogdet(matrices)[1]),
    ]:
        np.testing.assert_allclose(ours, theirs, atol=1e-11)


def test_lapack_is_found_inside_loops():
    def program(function):
        return jax.jit(lambda batch: jax.lax.map(function, batch)).trace(np.ones((2, 3, 3)))

    assert linalg.calls_lapack(program(jax.numpy.linalg.inv))
    assert not linalg.calls_lapack(program(linalg.cholesky))


@given(generators)
def test_sherman_morrison_is_a_fresh_solve(random):
    gram, (moment, phi), reward = positive_definite(random, 4), random.normal(size=(2, 4)), 0.7
    inverse = np.linalg.inv(gram)
    changes = in_jax(ridge.sherman_morrison, inverse, inverse @ moment, phi, reward)
    after = np.linalg.inv(gram + np.outer(phi, phi))
    np.testing.assert_allclose(inverse + changes[0].formed(), after, atol=1e-11)
    np.testing.assert_allclose(inverse @ moment + changes[1], after @ (moment + reward * phi))


@given(generators, st.sampled_from([1, 5, 20]))
def test_quadratic_form(random, d):
    matrices, features = positive_definite(random, 2, d), random.normal(size=(d, 3))
    expected = np.einsum("in,mij,jn->mn", features, matrices, features)
    np.testing.assert_allclose(in_jax(products.quadratic_form, matrices, features), expected)


@given(st.lists(st.floats(-1e6, 1e6, width=32), min_size=2, max_size=2))
def test_settling_a_sum_loses_nothing(parts):
    settled = Sum(*np.float32(parts)).settle()
    assert math.fsum([*settled, -parts[0], -parts[1]]) == 0


@given(generators, st.sampled_from([0.0, 0.3, 0.9, 1 - 2**-24]))
def test_an_impossible_outcome_is_never_picked(random, uniform):
    weights = random.permutation([0, 0, 0, *random.random(4)])
    thresholds = sampling.thresholds((weights / weights.sum()).astype("float32"))
    assert weights[in_jax(sampling.pick, thresholds, uniform)] > 0


@pytest.mark.parametrize("shape", [0.05, 1.0, 30.0])
@pytest.mark.slow
def test_gamma_numbers_are_within_a_hundredth_of_the_distribution(shape):
    random = np.random.default_rng(0)
    drawn = sampling.gamma(np.float64(shape), random.normal(size=10**6), random.random(10**6))
    assert scipy.stats.kstest(drawn, scipy.stats.gamma(shape).cdf).statistic < 0.01


@given(generators, st.floats(-50, 50))
def test_boltzmann_is_a_softmax(random, k):
    values = random.normal(size=(3, 4))
    expected = scipy.special.softmax(k * values, axis=-1)
    np.testing.assert_allclose(hj.Boltzmann(k).probabilities(values), expected, atol=1e-12)


@pytest.mark.parametrize(
    ("k", "expected"),
    [(math.inf, [0, 1, 0]), (1e308, [0, 0.5, 0.5]), (-1e308, [1, 0, 0]), (-math.inf, [1, 0, 0])],
)
def test_boltzmann_at_the_extremes(k, expected):
    assert hj.Boltzmann(k).probabilities(np.array([-5.0, 7.0, 7.0])).tolist() == expected


@given(st.integers(0, 1000), st.integers(1, 3))
def test_the_optimal_value_is_the_best_of_all_policies(seed, horizon):
    env = hj.TabularMDP.random(horizon, 2, 2, seed=seed, start=[0.3, 0.7])
    policies = np.reshape(list(itertools.product(range(2), repeat=2 * horizon)), (-1, horizon, 2))
    values = [plain.value(env.transitions, env.rewards, env.start, each) for each in policies]
    assert env.optimal_value == pytest.approx(max(values), abs=1e-12)


@given(generators)
def test_sparse_moves_give_the_values_of_dense_ones(random):
    moves = random.permuted(np.broadcast_to([0.6, 0.3, 0.1, 0, 0], (8, 5, 2, 5)), axis=-1)
    rewards, policy = random.normal(size=(8, 5, 2)), random.integers(2, size=(8, 5))
    values = in_jax(planning.policy_values, planning.SparseTransitions.of(moves), rewards, policy)
    expected = [plain.value(moves, rewards, start, policy) for start in np.eye(5)]
    np.testing.assert_allclose(values, expected, atol=1e-12)


@pytest.mark.parametrize("env", [hj.LinearBandit.random(2, 3, 2), hj.TabularMDP.random(1, 2, 3)])
def test_a_log_follows_its_behavior(env):
    table, n = hj.ProbabilityTable([0.7, 0.0, 0.3]), 20_000
    log = jax.jit(lambda key: table.collect(env, key, 0, n))(jax.random.key(0))
    counts = np.bincount(np.ravel(log.action), minlength=3)
    assert counts[1] == 0
    assert scipy.stats.binomtest(counts[0], n, 0.7).pvalue > 1e-4
