"""Components under JAX's transformations, and their copies."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import hybrid_jax as hj

BANDIT, MDP = hj.LinearBandit.random(3, 4, 2), hj.TabularMDP.random(2, 3, 2)
BUILDERS = {
    "LinUCB": lambda x: hj.LinUCB(x, x, x, (-x, x), x, max_bias=x),
    "UCBVI": lambda x: hj.UCBVI(x, x, x, x),
    "PosteriorSampling": lambda x: hj.PosteriorSampling(x, x),
    "Boltzmann": hj.Boltzmann,
    "ProbabilityTable": lambda x: hj.ProbabilityTable([x, 1 - x]),
    "LinearBandit": lambda x: hj.LinearBandit(BANDIT.features, [x, 1], noise=x),
    "DisjointBandit": lambda x: hj.DisjointBandit([[1.0, x]], [[x, 0], [1, 1]]),
    "FreshLinearBandit": lambda x: hj.FreshLinearBandit([x, 1], 3),
    "HardInstance": hj.HardInstance,
    "TabularMDP": lambda x: hj.TabularMDP(MDP.transitions, x * MDP.rewards, terminal=[0, 0, 1]),
}


@pytest.mark.parametrize("name", BUILDERS)
def test_built_under_jit_and_vmap_it_is_what_it_is_outside(name):
    values = np.array([0.25, 0.5])
    batch = jax.jit(jax.vmap(BUILDERS[name]))(values)
    for place, value in enumerate(values):
        pairs = zip(*map(jax.tree.leaves, (batch, BUILDERS[name](value))), strict=True)
        for traced, plain in pairs:
            np.testing.assert_allclose(traced[place], plain, rtol=1e-5, atol=1e-6)


def logged_reward(k, means):
    return (hj.Boltzmann(k).probabilities(means) * means).sum()


@pytest.mark.parametrize("k", [1.0, 0.0, -2.0])
def test_the_gradient_in_k_is_the_variance_of_the_means(k):
    means = hj.LinearBandit.random(10, 20, 5).means
    slope = jax.jit(jax.grad(logged_reward))(k, means)
    weights = np.exp(k * means) / np.exp(k * means).sum(axis=1, keepdims=True)
    variances = (weights * means**2).sum(axis=1) - (weights * means).sum(axis=1) ** 2
    assert slope == pytest.approx(variances.sum(), rel=1e-4)
    assert k != 1 or round(float(slope), 3) == 0.529


def test_a_gradient_reaches_what_is_derived():
    slope = jax.jit(jax.grad(lambda theta: BANDIT.replace(theta=theta).means.sum()))(jnp.ones(2))
    np.testing.assert_allclose(slope, BANDIT.features.sum(axis=(0, 1)), rtol=1e-5)
    # Adding x to every reward adds x for each of the two steps.
    best = jax.grad(lambda x: MDP.replace(rewards=MDP.rewards + x).action_values[0].max())(0.0)
    assert best == pytest.approx(2)


def test_a_tracer_is_checked_for_its_shape_and_a_value_in_full():
    with pytest.raises(ValueError, match=r"theta must have shape \[d=2\], not \[3\]"):
        jax.jit(lambda theta: hj.LinearBandit(BANDIT.features, theta))(jnp.ones(3))
    with pytest.raises(TypeError, match="beta must be a number"):
        jax.jit(hj.LinUCB)(jnp.ones(2))
    with pytest.raises(ValueError, match="ridge must be above 0"):
        jax.jit(lambda beta: hj.LinUCB(beta, ridge=-1))(1.0)
    with pytest.raises(TypeError, match="n_arms must be a plain whole number"):
        jax.jit(lambda n: hj.LinearBandit.random(2, n, 2))(3)


def test_a_copy_follows_its_new_settings():
    np.testing.assert_allclose(BANDIT.replace(theta=[0, 2]).means, 2 * BANDIT.features[..., 1])
    assert MDP.replace(rewards=2 * MDP.rewards).optimal_value == pytest.approx(
        2 * MDP.optimal_value
    )
    np.testing.assert_array_equal(BANDIT.theta, [1, 0])


def test_a_copy_works_its_defaults_out_again():
    larger = hj.TabularMDP.random(4, 5, 2)
    copy = MDP.replace(transitions=larger.transitions, rewards=larger.rewards, noise=0.1)
    assert (copy.horizon, copy.known_rewards, len(copy.start)) == (4, False, 5)
    reopened = MDP.replace(terminal=[1, 0, 0]).replace(terminal=None)
    np.testing.assert_array_equal(reopened.action_values, MDP.action_values)


def test_a_copy_is_checked():
    with pytest.raises(ValueError, match="beta must be at least 0"):
        hj.LinUCB().replace(beta=-1)
    with pytest.raises(TypeError, match=r"no setting 'bta'\. Did you mean 'beta'"):
        hj.LinUCB().replace(bta=1)
    with pytest.raises(TypeError, match="no setting 'means'"):
        BANDIT.replace(means=BANDIT.means)


@pytest.mark.parametrize("disjoint", [False, True])
def test_update_learns_nothing_from_padding(disjoint):
    oracle, spec = hj.LinUCB(beta=1, max_bias=0.1), hj.LinearSpec(2, 5, disjoint)
    padding = hj.Trajectory(
        jnp.ones((1, 5)), jnp.ones(1, int), jnp.full(1, 9.0), jnp.zeros(1, bool)
    )
    state = oracle.init(spec)
    jax.tree.map(np.testing.assert_array_equal, oracle.update(spec, state, padding), state)


def test_a_subclass_may_change_a_default_without_annotating_it():
    class Wide(hj.LinUCB):
        confidence = 0.99
        anytime = True

    assert (Wide().confidence, Wide(confidence=0.5).confidence) == (0.99, 0.5)
    assert Wide().anytime
    assert jax.tree.leaves(Wide()) == [0.99]
    assert hj.LinUCB().confidence == 0.95


def test_a_model_keeps_its_own_copy_of_any_array_that_could_change():
    theta = np.ones(2)
    view = theta[:]
    view.flags.writeable = False
    envs = [hj.LinearBandit(np.ones((1, 1, 2)), given) for given in (theta, view)]
    theta[0] = 5
    assert [env.theta.tolist() for env in envs] == [[1, 1]] * 2
