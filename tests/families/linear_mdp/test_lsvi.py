import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hybrid_jax as hj

ENV = hj.LinearMDP.random(3, 4, 3, 4, seed=1, noise=0.1)
RULES = ("optimism", "pessimism", "uncertainty")


@pytest.fixture(autouse=True)
def _float64():
    with jax.enable_x64():
        yield


def episodes(env, count, seed=0):
    return jax.jit(lambda: hj.Boltzmann(0).collect(env, jax.random.key(seed), 0, count))()


@jax.jit
def taught(oracle, spec, log, n_logged=10):
    """The first episodes as a log, and the rest one by one."""
    is_logged = jnp.arange(len(log.valid))[:, None] < n_logged
    first, rest = (log._replace(valid=log.valid & own) for own in (is_logged, ~is_logged))
    steps = jax.tree.map(lambda part: jax.lax.collapse(part, 0, 2), first)
    state = oracle.refresh(spec, oracle.absorb(spec, oracle.init(spec), steps))
    return jax.lax.scan(lambda state, one: (oracle.update(spec, state, one), None), state, rest)[0]


def plain_values(env, log, rule, beta, ridge):
    """Algorithm 1 of Jin et al., which goes over every episode for each regression."""
    (horizon, d, n_states), (low, high) = env.measures.shape, env.spec.reward_range
    values, tables, log = np.zeros(n_states), [], jax.device_get(log)
    for h in reversed(range(horizon)):
        phi = env.features[log.observation[:, h], log.action[:, h]]
        gram = ridge * np.eye(d) + phi.T @ phi
        targets = values[log.next_observation[:, h]] + (rule != "uncertainty") * log.reward[:, h]
        squares = np.einsum("sai,ij,saj->sa", env.features, np.linalg.inv(gram), env.features)
        q = env.features @ np.linalg.solve(gram, phi.T @ targets)
        q = q + (-1 if rule == "pessimism" else 1) * beta * np.sqrt(squares)
        tables.insert(0, q)
        values = q.max(axis=1)
        if rule != "uncertainty":
            values = values.clip((horizon - h) * low, (horizon - h) * high)
    return np.array(tables)


@jax.jit
def answers(oracle, spec, state):
    return oracle.bounds(spec, state, None), [oracle.policy(spec, state, rule) for rule in RULES]


@pytest.mark.slow
@given(st.integers(0, 99), st.floats(0, 2), st.floats(0.1, 3))
def test_it_matches_the_plain_algorithm(seed, beta, ridge):
    env, oracle = (
        hj.LinearMDP.random(3, 4, 3, 4, seed=seed, noise=0.1),
        hj.LSVIUCB(beta, None, ridge),
    )
    log = COLLECT(env, seed)
    bounds, policies = answers(oracle, env.spec, taught(oracle, env.spec, log))
    plain = [plain_values(env, log, rule, beta, ridge) for rule in RULES]
    limits = [np.arange(3, 0, -1)[:, None, None] * end for end in env.spec.reward_range]
    np.testing.assert_allclose(bounds.upper, plain[0].clip(*limits), atol=1e-9)
    np.testing.assert_allclose(bounds.lower, plain[1].clip(*limits), atol=1e-9)
    for policy, table in zip(policies, plain, strict=True):
        chosen = np.take_along_axis(table, np.asarray(policy)[..., None], -1)[..., 0]
        np.testing.assert_allclose(chosen, table.max(axis=-1), atol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("cap", [None, 0.2])
def test_the_default_bounds_are_the_formula(cap):
    log, (low, high) = jax.device_get(COLLECT(ENV, 0)), ENV.spec.reward_range
    oracle = hj.LSVIUCB(bonus_cap=cap, confidence=0.9)
    found = answers(oracle, ENV.spec, taught(oracle, ENV.spec, log))[0]
    for side, tables in [(-1, found.lower), (1, found.upper)]:
        values = np.zeros(4)
        for h in reversed(range(3)):
            phi = ENV.features[log.observation[:, h], log.action[:, h]]
            inverse = np.linalg.inv(np.diag((ENV.features**2).max(axis=(0, 1))) + phi.T @ phi)
            least, most = low + values.min(), high + values.max()
            middle, beta = (least + most) / 2, (most - least) * np.sqrt(np.log(10) / 2)
            targets = log.reward[:, h] + values[log.next_observation[:, h]] - middle
            bonus = beta * np.sqrt(np.vecdot(ENV.features @ inverse, ENV.features))
            q = middle + ENV.features @ inverse @ phi.T @ targets + side * bonus.clip(0, cap)
            q = q.clip((3 - h) * low, (3 - h) * high)
            np.testing.assert_allclose(tables[h], q, atol=1e-9)
            values = q.max(axis=1)


COLLECT = jax.jit(lambda env, seed: hj.Boltzmann(0).collect(env, jax.random.key(seed), 0, 40))


@pytest.mark.slow
def test_one_step_is_linucb():
    env, lsvi = hj.LinearMDP.random(1, 5, 4, 3, noise=0.3), hj.LSVIUCB(beta=0.4, ridge=2)
    log, linucb = episodes(env, 60), hj.LinUCB(beta=0.4, ridge=2, clip=env.spec.reward_range)
    pulls = log._replace(observation=env.features[log.observation, log.action])
    spec = hj.LinearSpec(4, 3)
    expected = linucb.bounds(spec, taught(linucb, spec, pulls), jnp.array(env.features).mT)
    found = answers(lsvi, env.spec, taught(lsvi, env.spec, log))[0]
    for name in ("lower", "upper"):
        np.testing.assert_allclose(getattr(found, name)[0], getattr(expected, name), atol=1e-9)


def one_hot(mdp):
    *_, n_states, n_actions = mdp.rewards.shape
    return np.eye(n_states * n_actions).reshape(n_states, n_actions, -1)


def as_linear(mdp, **options):
    horizon, n_states = mdp.rewards.shape[:2]
    flat = mdp.transitions.reshape(horizon, -1, n_states), mdp.rewards.reshape(horizon, -1)
    return hj.LinearMDP(one_hot(mdp), *flat, **options)


@pytest.mark.slow
def test_one_hot_features_give_the_tabular_model():
    mdp = hj.TabularMDP.random(3, 3, 2, noise=1.0)
    env, lsvi, ucbvi = as_linear(mdp, noise=1.0), hj.LSVIUCB(0.3, ridge=1e-7), hj.UCBVI(beta=0.3)
    log = episodes(env, 300)
    np.testing.assert_array_equal(log.next_observation, episodes(mdp, 300).next_observation)
    found, expected = (answers(x, env.spec, taught(x, env.spec, log, 200)) for x in (lsvi, ucbvi))
    np.testing.assert_allclose(found[0][:3], expected[0][:3], atol=1e-5)
    np.testing.assert_array_equal(found[1], expected[1])


@pytest.mark.slow
def test_given_features_serve_a_stationary_model_with_endings():
    lake = hj.TabularMDP.from_gymnasium("FrozenLake-v1", horizon=8, known_rewards=False)
    oracle, log = hj.LSVIUCB(0.0, ridge=1e-7, features=one_hot(lake)), episodes(lake, 3000)
    found = answers(oracle, lake.spec, taught(oracle, lake.spec, log, 2900))[0].estimate
    valid = np.asarray(log.valid)
    state, action, reward, _, _, following, ended = (np.asarray(part)[valid] for part in log)
    expected = np.zeros((16, 4))
    for _ in range(8):
        targets, totals = reward + ~ended * expected.max(axis=1)[following], np.zeros((2, 16, 4))
        np.add.at(totals, (slice(None), state, action), [targets, np.ones_like(targets)])
        expected = totals[0] / totals[1].clip(1)
    assert expected.max() > 0.3
    np.testing.assert_allclose(found[0], expected, atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("count", [10, 1000])
def test_the_default_covers_and_has_no_units(count):
    scales = np.array([1e-3, 1, 40, -2])
    moved = hj.LinearMDP(
        ENV.features * scales,
        ENV.measures / scales[:, None],
        (7 * ENV.theta + 100) / scales,
        noise=0.7,
    )
    oracle = hj.LSVIUCB()
    first, second = (
        answers(oracle, env.spec, taught(oracle, env.spec, episodes(env, count)))[0]
        for env in (ENV, moved)
    )
    left = np.arange(3, 0, -1)[:, None, None]
    np.testing.assert_allclose(7 * np.array(first[:3]) + 100 * left, second[:3], atol=1e-7)
    assert (first.lower <= ENV.tabular.action_values).all()
    assert (first.upper >= ENV.tabular.action_values).all()
    assert count == 10 or (first.upper - first.lower)[-1].mean() < 0.2


@pytest.mark.slow
def test_a_tabular_learner_serves_it(tmp_path):
    oracle = hj.LSVIUCB(features=[[[1, 0], [0, 1]], [[0.9, 0.1], [0.1, 0.9]]])
    learner = hj.TabularLearner(["seen", "new"], ["a", "b"], horizon=1, oracle=oracle, seed=0)
    learner.update(["seen"] * 100, ["a", "b"] * 50, [0.0, 1.0] * 50, ["seen"] * 100)
    learner.save(tmp_path / "learner.zip")
    with pytest.raises(ValueError, match="pass it in"):
        hj.TabularLearner.load(tmp_path / "learner.zip")
    assert hj.TabularLearner.load(tmp_path / "learner.zip", oracle).recommend("new") == "b"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ENV.replace(measures=2 * ENV.measures), r"features @ measures\) must sum to 1"),
        (lambda: hj.LinearMDP([[[1]], [[1]]], [[[2, -1]]], [[0]]), "must not be negative"),
        (lambda: ENV.replace(theta=ENV.theta[1:]), r"theta must have shape \[H=3, d=4\]"),
        (lambda: hj.run(hj.TabularMDP.paper(), hj.LSVIUCB()), "needs a LinearMDP"),
        (lambda: hj.run(hj.TabularMDP.paper(), hj.LSVIUCB(features=ENV.features)), "S=5, A=10"),
        (lambda: hj.design_behavior(ENV, n_offline=10, n_online=10), "env.tabular"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


@pytest.mark.slow
@pytest.mark.parametrize("oracle", [hj.LSVIUCB(), hj.LSVIUCB(beta=1)], ids=repr)
def test_it_conforms_and_learns_on_sampled_instances(oracle):
    env = hj.Sampled(lambda key: hj.LinearMDP.random(3, 4, 3, 4, seed=key))
    hj.check_conformance(env, oracle)
    result = hj.run(env, oracle, n_offline=[0, 2000], n_online=4000, checkpoints=[2000, 4000])
    (half, whole), (_, with_log) = result["regret"].mean("trial").values[0, 0]
    assert whole < 1.7 * half
    assert with_log < 0.7 * whole


def test_both_forms_are_one_class():
    by_function = hj.LSVIUCB(2.0, features=jnp.square)
    by_table = by_function.replace(features=ENV.features)
    assert type(by_function) is type(by_table) is hj.LSVIUCB
    vectors = hj.VectorSpec(n_features=2, n_actions=3, horizon=3)
    assert by_table.check_spec(ENV.spec)
    assert by_function.check_spec(vectors)
    with pytest.raises(TypeError, match="needs features as an array"):
        hj.run(ENV, by_function)
    with pytest.raises(TypeError, match="needs features=function"):
        hj.VectorLearner(2, 3, horizon=3, oracle=by_table)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"discount": 0.5}, "discount applies only where features is a function"),
        ({"buffer_size": 9}, "buffer_size applies only where features is a function"),
        ({"features": jnp.square, "confidence": 0.5}, "confidence applies only where"),
    ],
)
def test_a_setting_of_the_other_form_is_refused(settings, message):
    with pytest.raises(TypeError, match=message):
        hj.LSVIUCB(**settings)


def test_a_subclass_explores_by_its_own_policy():
    class Last(hj.LSVIUCB):
        def policy(self, spec, state, rule):
            return np.full((3, 4), 2)

    assert (Last().explore(ENV.spec, None, "optimism", None)[0] == 2).all()


def test_a_subclass_plays_and_recommends_by_its_own_bounds():
    class Flipped(hj.LSVIUCB):
        def bounds(self, spec, state, context):
            found = super().bounds(spec, state, context)
            return hj.Bounds(-found.estimate, -found.upper, -found.lower)

    learner = hj.TabularLearner(1, 2, 1, Flipped(features=np.eye(2)[None]))
    learner.update([0] * 200, [0, 1] * 100, [0.0, 1.0] * 100, [0] * 200)
    assert (learner.act(0), learner.recommend(0)) == (0, 0)
