"""The kernel's and the logistic model's bounds and optimism, against the manual's formulas."""

import numpy as np
import pytest
from scipy import special

import hybrid_jax as hj
from hybrid_jax.families.linear.parts import DesignMatrix
from hybrid_jax.maths.choice import TIE

N_ARMS, N_ROWS = 6, 600
QUERY = np.array([[0.3, -0.2]])


def taught(oracle):
    """The last arm is rare, so its neglect is large."""
    random = np.random.default_rng(0)
    x = random.normal(size=(N_ROWS, 2))
    arms = np.append(random.integers(N_ARMS - 1, size=N_ROWS - 2), [N_ARMS - 1] * 2)
    paid = 1.0 * random.binomial(1, special.expit(2 * np.cos(2 * x[:, 0]) - 1))
    learner = hj.Learner(N_ARMS, 2, oracle, seed=0)
    learner.update(x, arms, paid)
    return learner, x, arms, paid


def scores(learner, rule):
    return TIE * learner.oracle.policy(learner.spec, learner.state, rule).scores(QUERY.T).ravel()


def optimism(neglect):
    assert neglect.min() < np.e < neglect.max()
    return np.sqrt(np.log(np.maximum(neglect, np.e)))


@pytest.fixture(scope="module")
def kernel():
    """A learner, and what a plain regression on its basis says of the query, in standard scores."""
    learner, x, arms, paid = taught(hj.KernelUCB(landmarks=8))
    state, penalty = learner.state.pooled, learner.state.pooled.regression.penalty
    rows, query = state.basis.features(x), state.basis.features(QUERY)
    units = np.append(np.ones(8), x.std(axis=0))
    z, [phi] = (np.c_[np.ones(len(a)), (a - rows.mean(axis=0)) / units] for a in (rows, query))
    y, found = (paid - paid.mean()) / paid.std(), []
    for own in arms == np.arange(N_ARMS)[:, None]:
        inverse = np.linalg.inv(z[own].T @ z[own] + np.diag(penalty))
        theta = inverse @ z[own].T @ y[own]
        squares = ((y[own] - z[own] @ theta) ** 2).sum() + penalty @ theta**2
        found.append([phi @ theta, phi @ inverse @ phi, squares, np.vdot(z[own] @ inverse, z[own])])
    mean, leverage, squares, parameters = np.transpose(found)
    noise = (squares.sum() + 1) / (N_ROWS - parameters.sum() + 1)
    own = [found[arm][2] + noise for arm in range(N_ARMS)] / (np.bincount(arms) - parameters + 1)
    missed = (1 - (query[0, :8] ** 2).sum()) / penalty[1]
    return learner, mean, leverage, np.maximum(own, noise), parameters.sum(), missed


def predicted(learner):
    model, fit = learner.oracle.fit, learner.state.pooled
    return model.predict(fit, DesignMatrix(model.design(fit, QUERY.T)))


def test_a_kernel_explores_by_its_neglect(kernel):
    learner, mean, leverage, _, parameters, _ = kernel
    found = predicted(learner)
    np.testing.assert_allclose(
        np.squeeze([found.mean, found.leverage]), [mean, leverage], atol=1e-9
    )
    expected = mean + optimism(leverage * N_ROWS / parameters) * found.variance.ravel() ** 0.5
    np.testing.assert_allclose(scores(learner, "optimism"), expected, atol=1e-6)


def test_what_the_landmarks_miss_stays_in_the_bounds(kernel):
    learner, *_, noise, _, missed = kernel
    found = predicted(learner)
    assert missed > 1e-3
    np.testing.assert_allclose(found.unexplained.ravel(), noise * missed)


def test_logistic_bounds_and_optimism_are_the_formula():
    learner, x, arms, _ = taught(hj.LogisticUCB(confidence=0.9))
    fit = learner.state.pooled
    [phi], base = fit.anchor.scores(QUERY.T).T, fit.anchor.base
    odds, variance = base + fit.ridge.theta @ phi, fit.ridge.inverse @ phi @ phi
    lower = odds - np.sqrt(2 * np.log(10 * N_ARMS / 3) * variance)
    upper = odds + np.sqrt(2 * np.log(10) * variance)
    found = learner.oracle.bounds(learner.spec, learner.state, QUERY.T)[:3]
    np.testing.assert_allclose(np.squeeze(found), special.expit([odds, lower, upper]))
    np.testing.assert_allclose(scores(learner, "pessimism"), special.log_expit(lower), atol=1e-6)

    # An average row brings the variance of a click, where a linear model's brings 1.
    fitted = learner.bounds(x)["estimate"].values[range(N_ROWS), arms]
    information = (fitted * (1 - fitted)).sum()
    expected = odds - base + optimism(variance * information / (N_ARMS * 3)) * np.sqrt(variance)
    np.testing.assert_allclose(scores(learner, "optimism"), expected, atol=1e-6)
