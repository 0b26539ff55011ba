"""The learner against a direct solve, and against the oracle as the simulator runs it."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hybrid_jax as hj

ARMS, D = 4, 3


def rows(n, seed=0):
    rng = np.random.default_rng(seed)
    contexts, arms = rng.normal(size=(n, D)), rng.integers(ARMS, size=n)
    return contexts, arms, contexts[:, 0] * arms + rng.normal(size=n)


def solve(features, rewards, queries, beta, ridge=1.0):
    """Estimates, bonuses and Λ⁻¹φ, straight from the definitions."""
    gram = ridge * np.eye(D) + features.T @ features
    solved = np.linalg.solve(gram, queries.T).T
    return solved @ (features.T @ rewards), beta * np.sqrt((solved * queries).sum(axis=1)), solved


@given(
    sizes=st.lists(st.sampled_from([0, 1, 1, 1, 2, 7, 1500]), max_size=12),
    ridge=st.sampled_from([1e-4, 1.0, 50.0]),
    scale=st.sampled_from([1e-3, 1.0, 100.0]),
)
def test_any_batches_give_the_direct_solve(sizes, ridge, scale):
    contexts, arms, rewards = rows(sum(sizes) + 20)
    contexts, queries = scale * contexts, scale * rows(5, seed=1)[0]
    learner = hj.Learner(ARMS, D, hj.LinUCB(beta=2.0, ridge=ridge), seed=0)
    for batch in np.split(np.arange(len(arms)), np.cumsum(sizes, dtype=int)):
        learner.update(contexts[batch], arms[batch], rewards[batch])
    bounds = learner.bounds(queries)
    assert learner.n_rows == len(arms)
    for arm in range(ARMS):
        estimate, bonus, _ = solve(contexts[arms == arm], rewards[arms == arm], queries, 2, ridge)
        np.testing.assert_allclose(bounds.lower.sel(arm=arm), estimate - bonus, rtol=1e-6)
        np.testing.assert_allclose(bounds.upper.sel(arm=arm), estimate + bonus, rtol=1e-6)


@pytest.mark.parametrize("oracle", [hj.LinUCB(), hj.LinUCB(beta=1.0, max_bias=0.1)])
def test_late_rewards_in_any_order_give_the_same_fit(oracle):
    contexts, arms, rewards = rows(1200)
    at_once, late = hj.Learner(ARMS, D, oracle, seed=0), hj.Learner(ARMS, D, oracle, seed=0)
    at_once.update(contexts, arms, rewards)
    for row in np.random.default_rng(1).permutation(len(arms)):
        late.update(contexts[row], arms[row], rewards[row])
    np.testing.assert_allclose(
        late.bounds(contexts[:9]).to_dataarray(),
        at_once.bounds(contexts[:9]).to_dataarray(),
        atol=1e-10,
    )


def test_shared_features_give_the_direct_solve():
    rng = np.random.default_rng(0)
    features, arms, rewards = rng.normal(size=(50, ARMS, D)), *rows(50)[1:]
    pulled = features[np.arange(50), arms]
    learner = hj.Learner(ARMS, D, hj.LinUCB(beta=1.5), shared=True, seed=0)
    learner.update(features[:30], arms[:30], rewards[:30])
    learner.update(pulled[30:48], arms[30:48], rewards[30:48])
    learner.update(features[48], arms[48], rewards[48])
    learner.update(pulled[49], arms[49], rewards[49])
    estimate, bonus, _ = solve(pulled, rewards, features.reshape(-1, D), 1.5)
    upper, lower = (estimate + bonus).reshape(50, ARMS), (estimate - bonus).reshape(50, ARMS)
    np.testing.assert_allclose(learner.bounds(features).upper, upper)
    assert (learner.act(features) == upper.argmax(axis=1)).all()
    assert (learner.recommend(features) == lower.argmax(axis=1)).all()


def test_max_bias_intersects_the_online_interval_with_the_widened_pooled_one():
    contexts, _, rewards = rows(420)
    log, online, queries = slice(400), slice(400, None), rows(200, seed=1)[0]
    learner = hj.Learner(1, D, hj.LinUCB(beta=1.0, max_bias=0.15), seed=0)
    learner.update(contexts[log], np.zeros(400), rewards[log], offline=True)
    learner.update(contexts[online], np.zeros(20), rewards[online])

    alone, alone_bonus, _ = solve(contexts[online], rewards[online], queries, 1)
    pooled, bonus, solved = solve(contexts, rewards, queries, 1)
    bonus += 0.15 * np.linalg.norm(solved @ contexts[log].T @ contexts[log], axis=1)
    assert 0 < (pooled + bonus < alone + alone_bonus).mean() < 1
    bounds = learner.bounds(queries).sel(arm=0)
    np.testing.assert_allclose(bounds.upper, np.minimum(pooled + bonus, alone + alone_bonus))
    np.testing.assert_allclose(bounds.lower, np.maximum(pooled - bonus, alone - alone_bonus))


def test_a_guarded_learner_gets_over_a_misleading_log():
    def best_arm_share(oracle):
        learner, chosen = hj.Learner(2, 1, oracle, seed=0), []
        learner.update(np.ones(2000), [0, 1] * 1000, [0.6, 0.0] * 1000, offline=True)
        for _ in range(200):
            chosen.append(learner.act([1.0])[0])
            learner.update([1.0], chosen[-1], [0.5, 1.0][chosen[-1]])
        return np.mean(chosen)

    assert best_arm_share(hj.LinUCB(beta=1.0)) == 0
    assert best_arm_share(hj.LinUCB(beta=1.0, max_bias=1.0)) > 0.9


def test_bounds_are_those_of_the_compiled_oracle():
    oracle, spec = hj.LinUCB(max_bias=0.05), hj.LinearSpec(ARMS, D, disjoint=True)
    (contexts, arms, rewards), queries = rows(101), rows(5, seed=1)[0]
    steps = hj.Trajectory(contexts, arms, rewards, np.ones(101, bool))

    def interval(log, pull):
        state = oracle.refresh(spec, oracle.absorb(spec, oracle.init(spec), log))
        return [
            x.T
            for x in oracle.bounds(spec, oracle.update(spec, state, pull), queries[..., None])[:3]
        ]

    with jax.enable_x64():
        parts = (jax.tree.map(lambda x, s=s: x[s], steps) for s in (slice(100), slice(100, None)))
        expected = np.array(jax.jit(interval)(*parts))
    learner = hj.Learner(ARMS, D, oracle, seed=0)
    learner.update(contexts[:100], arms[:100], rewards[:100], offline=True)
    learner.update(contexts[100:], arms[100:], rewards[100:])
    np.testing.assert_allclose(learner.bounds(queries).to_dataarray(), expected.mT, rtol=1e-9)


@pytest.mark.slow
def test_run_reports_the_gap_of_what_the_learner_recommends():
    env, rng = hj.DisjointBandit.random(30, ARMS, D), np.random.default_rng(0)
    means, seen, arms = (
        env.contexts @ env.arm_parameters.T,
        *rng.integers([30, ARMS], size=(40, 2)).T,
    )
    rewards = means[seen, arms] + rng.uniform(-1, 1, 40)
    log = hj.BanditLog.from_arrays(env.contexts[seen], arms, rewards)
    result = hj.run(env, behavior=log, n_online=0, trials=1, dtype="float64")
    chosen = hj.Learner.from_log(log, hj.LinUCB(), seed=0).recommend(env.contexts)
    gap = (means.max(axis=1) - means[np.arange(30), chosen]).mean()
    assert gap > 0
    assert result["gap"].item() == pytest.approx(gap)
