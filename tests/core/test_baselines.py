import jax
import jax.numpy as jnp
import numpy as np
import pytest

import hybrid_jax as hj
from tests.families.states import moves

#: Without noise, one pull of an arm shows that the last is the best.
ARMS = hj.LinearBandit([np.eye(3)], [0.2, 0.5, 0.8], noise=0)
#: The first action pays more at once, and the second leads to better states.
MDP = hj.TabularMDP(
    np.broadcast_to([[0.7, 0.2, 0.1], [0.1, 0.2, 0.7]], (2, 3, 2, 3)),
    [[[0.2, 0]] * 3, [[0, 0.1], [0.5, 0.2], [0.3, 1]]],
)
GREEDY = hj.LinUCB(beta=0, ridge=1e-3)
BANDIT, TABLE = hj.LinearBandit.random(4, 5, 3), hj.TabularMDP.random(3, 4, 3, noise=0.3)


def value(mdp, policy):
    future = np.zeros(3)
    for h in (1, 0):
        future = (policy[h] * (mdp.rewards[h] + mdp.transitions[h] @ future)).sum(axis=1)
    return future.mean()


UNIFORM_LOSS = MDP.optimal_value - value(MDP, np.full((2, 3, 2), 0.5))


def regrets(env, oracle, at, **options):
    result = hj.run(env, oracle, n_online=at[-1], checkpoints=at, **{"trials": 50} | options)
    return result["regret"].values[0, 0, 0]


def test_uniform_has_its_exact_regret():
    np.testing.assert_allclose(regrets(MDP, hj.Uniform(), [100]), 100 * UNIFORM_LOSS, rtol=1e-5)
    assert regrets(ARMS, hj.Uniform(), [1000]).mean() == pytest.approx(300, abs=4)


@pytest.mark.slow
def test_epsilon_greedy_loses_its_share_once_it_knows_the_best():
    oracle = hj.EpsilonGreedy(hj.UCBVI(), epsilon=0.3)
    best = np.eye(2)[MDP.action_values.argmax(axis=-1)]
    expected = MDP.optimal_value - value(MDP, 0.7 * best + 0.15)
    found = regrets(MDP, oracle, [10], n_offline=20_000)
    np.testing.assert_allclose(found, 10 * expected, rtol=1e-5)
    # The inner oracle's bonus plays no part.
    oracle = hj.EpsilonGreedy(GREEDY.replace(beta=1e3), epsilon=0.2)
    assert regrets(ARMS, oracle, [1000], n_offline=100).mean() == pytest.approx(60, abs=3)


@pytest.mark.slow
def test_explore_then_commit_is_uniform_and_then_never_changes():
    oracle = hj.ExploreThenCommit(hj.UCBVI(), episodes=3)
    found = regrets(MDP, oracle, [3, 4, 2504])
    np.testing.assert_allclose(found[:, 0], 3 * UNIFORM_LOSS, rtol=1e-5)
    losses = found[:, 1] - found[:, 0]
    assert losses.max() > 0.01
    np.testing.assert_allclose(found[:, 2] - found[:, 1], 2500 * losses, atol=2e-3)


@pytest.mark.slow
def test_offline_only_pays_the_logs_gap_for_ever():
    oracles = [hj.OfflineOnly(hj.UCBVI()), hj.UCBVI()]
    result = hj.run(MDP, oracles, n_offline=5, n_online=1500, checkpoints=[0, 1500])
    gap = result["gap"].values[1, 0, 0, :, 0]
    assert gap.max() > 0.01
    np.testing.assert_allclose(result["regret"][0, 0, 0, :, 1], 1500 * gap, rtol=1e-4)


@pytest.mark.slow
def test_hybrid_q_is_greedy_and_needs_its_log():
    found = hj.run(ARMS, hj.HybridQ(), n_offline=[0, 300], n_online=100, checkpoints=[100])
    np.testing.assert_allclose(found["regret"].mean("trial").squeeze(), [60, 0], atol=1e-4)


def after_log(oracle, spec, log):
    steps = jax.tree.map(np.ravel, log)
    return oracle.refresh(spec, oracle.absorb(spec, oracle.init(spec), steps))


@pytest.mark.slow
@pytest.mark.parametrize(
    "env", [TABLE, hj.LinearMDP.random(3, 4, 3, 3, noise=0.3)], ids=["table", "linear"]
)
def test_hybrid_q_is_fitted_q_iteration(env):
    oracle, spec = hj.HybridQ(), env.spec
    log = jax.device_get(jax.jit(lambda: hj.Boltzmann(0).collect(env, jax.random.key(0), 0, 500))())

    @jax.jit
    def estimate():
        state = after_log(oracle, spec, log)
        return oracle.bounds(spec, state, None).estimate

    phi, ridge = (env.features, 1) if env is not TABLE else (np.eye(12).reshape(4, 3, 12), 0)
    q = np.zeros((4, 3))
    for h in (2, 1, 0):
        x = phi[log.observation[:, h], log.action[:, h]]
        y = log.reward[:, h] + q.max(axis=1)[log.next_observation[:, h]]
        q = phi @ np.linalg.solve(x.T @ x + ridge * np.eye(x.shape[1]), x.T @ y)
    np.testing.assert_allclose(estimate()[0], q, rtol=1e-4)


@pytest.mark.slow
def test_q_learning_follows_its_update_rule():
    oracle, spec = hj.QLearning(beta=0.4), TABLE.spec
    log = jax.device_get(
        jax.jit(lambda: hj.Boltzmann(0).collect(TABLE, jax.random.key(0), 0, 60))()
    )
    (low, high), left = spec.reward_range, np.arange(3, -1, -1)[:, None, None]

    @jax.jit
    def bounds():
        state = after_log(oracle, spec, log.take(np.s_[:20]))
        update = lambda state, one: (oracle.update(spec, state, one), None)  # noqa: E731
        return oracle.bounds(spec, jax.lax.scan(update, state, log.take(np.s_[20:]))[0], None)

    for side, start, found in [(1, high, bounds().upper), (-1, low, bounds().lower)]:
        q, visits = np.zeros((4, 4, 3)) + left * start, np.zeros((3, 4, 3))
        for s, a, r, _, h, following, _ in zip(*map(np.ravel, log), strict=True):
            t = visits[h, s, a] = visits[h, s, a] + 1
            future = np.clip(q[h + 1, following].max(), (2 - h) * low, (2 - h) * high)
            q[h, s, a] += 4 / (3 + t) * (r + future + side * 0.4 / t**0.5 - q[h, s, a])
        np.testing.assert_allclose(found, q[:3], atol=1e-5)


@pytest.mark.parametrize(("low", "high", "ends"), [(1, 3, (0, 3)), (-3, -1, (-3, 0))])
def test_q_learning_by_default_has_hoeffding_s_width_on_a_return_that_may_end(low, high, ends):
    oracle = hj.QLearning(confidence=0.9)
    spec = hj.TabularSpec(1, 2, 1, (low, high), has_endings=True)
    state = oracle.absorb(spec, oracle.init(spec), moves((0, 0, 0, low, 0, 1)))
    width, found = 3 * np.sqrt(np.log(10) / 2), np.squeeze(oracle.bounds(spec, state, None)[:3]).T
    expected = [[low, low - width, low + width], [np.mean(ends), *ends]]
    np.testing.assert_allclose(found, expected, rtol=1e-6)


def test_q_learning_in_a_stationary_environment_teaches_every_step():
    learner = hj.TabularLearner(1, 2, horizon=3, oracle=hj.QLearning(beta=0), reward_range=(0, 1))
    for _ in range(100):
        learner.update([0, 0], [0, 1], [0.25, 0.5], [0, 0])
    found = learner.bounds([0, 0, 0], step=[0, 1, 2])["estimate"]
    np.testing.assert_allclose(found, [[1.25, 1.5], [0.75, 1], [0.25, 0.5]], atol=0.01)


class Listener(hj.Oracle):
    """Counts its updates, and sums their rewards in a way that shows their order."""

    def init(self, spec):
        return jnp.zeros(2)

    def absorb(self, spec, state, steps):
        return jnp.array([state[0] + 1, state[1] / 2 + steps.reward.sum()])

    def policy(self, spec, state, rule):
        return lambda features: jnp.int32(0)


def heard(oracle):
    def metric(env, oracle, state):
        return getattr(state, "inner", state)

    options = {"n_online": 1100, "checkpoints": range(1101), "trials": 2}
    return hj.run(BANDIT, oracle, metrics={"heard": metric}, **options)["heard"].values[0, 0, 0]


@pytest.mark.slow
def test_late_feedback_arrives_whole_in_order_and_on_time():
    at_once, played = heard(Listener()), np.arange(1101)
    late = heard(hj.Delayed(Listener(), episodes=7))
    np.testing.assert_allclose(late, at_once[:, (played - 7).clip(0)], atol=1e-6)
    batched = heard(hj.Batched(Listener(), size=30))
    np.testing.assert_allclose(batched, at_once[:, played // 30 * 30], atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "inner"), [(BANDIT, hj.LinUCB(beta=1)), (TABLE, hj.PosteriorSampling())]
)
def test_no_delay_is_the_inner_oracle_exactly(env, inner):
    result = hj.run(env, [inner, hj.Batched(inner, 1), hj.Delayed(inner, 0)], n_online=1200)
    for values in result.data_vars.values():
        assert values.max() > 0
        np.testing.assert_array_equal(values[1:], values[[0, 0]])


def wrappers(inner):
    return [
        *(hj.Uniform(), hj.HybridQ(), hj.EpsilonGreedy(inner), hj.ExploreThenCommit(inner, 5)),
        *(hj.OfflineOnly(inner), hj.Delayed(hj.Batched(inner, 3), 2)),
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "oracle"),
    [
        *((BANDIT, each) for each in wrappers(hj.LinUCB(beta=1))),
        *((TABLE, each) for each in [*wrappers(hj.UCBVI(beta=1)), hj.QLearning()]),
    ],
    ids=lambda each: type(each).__name__,
)
def test_each_conforms_and_is_served(env, oracle, tmp_path):
    hj.check_conformance(env, oracle)
    if env is BANDIT:
        learner, seen, more = hj.Learner(["a", "b"], 1, oracle, seed=0), [[1.0]] * 9, ()
    else:
        learner, seen, more = (
            hj.TabularLearner(2, ["a", "b"], 2, oracle, seed=0),
            [0] * 9,
            ([1] * 9,),
        )
    learner.update(seen, ["a", "b", "b"] * 3, [0, 1, 1] * 3, *more)
    learner.save(tmp_path / "learner.zip", rows=isinstance(oracle, hj.Delayed | hj.Batched))
    loaded = hj.Learner.load(tmp_path / "learner.zip")
    assert repr(loaded.oracle) == repr(oracle)
    np.testing.assert_array_equal(loaded.act(seen), learner.act(seen))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: hj.EpsilonGreedy(GREEDY, 1.5), "epsilon must be at most 1"),
        (lambda: hj.EpsilonGreedy(0.1), "inner must be an Oracle"),
        (lambda: hj.Batched(GREEDY, 0), "size must be at least 1"),
        (lambda: hj.Delayed(GREEDY, 0.5), "whole number"),
        (lambda: hj.ExploreThenCommit(GREEDY, -1), "at least 0"),
        (lambda: hj.run(ARMS, hj.QLearning()), "does not fit"),
        (lambda: hj.run(ARMS, hj.EpsilonGreedy(hj.Uniform())), "has no estimates"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


@pytest.mark.parametrize("cost", [0, 5])
def test_hybrid_q_expects_nothing_of_an_untried_action(cost):
    """Action 1 stays and pays 1 at the last step. Action 0 pays 0.3, and leads to a dead state."""
    learner = hj.TabularLearner(2, 2, horizon=4, oracle=hj.HybridQ(), stationary=False)
    steps = {"step": [0, 1, 2, 3]}
    learner.update([0] * 4, [1] * 4, np.array([0, 0, 0, 1]) - cost, [0] * 4, **steps)
    learner.update([0, 1, 1, 1], [0] * 4, np.array([0.3, 0, 0, 0]) - cost, [1] * 4, **steps)
    values = learner.bounds(0)["estimate"].values.ravel()
    np.testing.assert_allclose(values, np.array([0.3, 1]) - 4 * cost)
