import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import xarray as xr

import hybrid_jax as hj
from tests.families.neural.toys import Corridor, episodes
from tests.runner.test_resume import stopped_after

#: Q* of the corridor's three places, at γ = ½.
OPTIMAL = np.array([[-1.875, -1.75], [-1.75, -1.5], [-1.5, -1.0]])
SMALL = {"offline_updates": 1500, "buffer_size": 8}


def estimates(env, oracle, state):
    places = env.origin + env.unit * jnp.arange(3.0)[:, None]
    return jax.vmap(lambda seen: oracle.bounds(env.spec, state, seen).estimate)(places) / env.cost


def one_hot(observation):
    return observation == jnp.arange(4)


def test_the_buffer_keeps_the_log_and_the_latest_online_steps():
    oracle, env = hj.EnsembleQ(buffer_size=4), Corridor()
    replay = jax.jit(lambda: oracle.init(env.spec).replay)()
    moves = episodes(env, lambda _: 1, 1).take(0)

    @jax.jit
    def sampled(replay):
        replay = replay.add(moves, offline=True)
        for size in (10, 100):
            replay = replay.add(moves._replace(reward=size * moves.reward), offline=False)
        return replay.sample(jnp.arange(16, dtype="uint32"), 0.25, 2, 0.5)

    batch = sampled(replay)
    parts = batch.observation[:, 0], batch.reward, batch.discount, batch.next_observation[:, 0]
    rows = list(zip(*(part.tolist() for part in parts), strict=True))
    assert set(rows[:4]) == {(0, -1, 0.5, 1), (1, -1, 0.5, 2), (2, -1, 0, 3)}
    assert set(rows[4:]) == {(2, -10, 0, 3), (0, -150, 0.25, 2), (1, -150, 0, 3), (2, -100, 0, 3)}


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: hj.EnsembleQ(log_share=2), "log_share must be"),
        (lambda: hj.EnsembleQ(hidden=64), "hidden must list"),
        (lambda: hj.EnsembleQ(network=np.sum), "network must be a pair"),
        (lambda: hj.EnsembleQ(optimizer=optax.adam), "optimizer must be one of Optax's"),
        (lambda: hj.EnsembleQ(optimizer=optax.sgd(1), learning_rate=1), "one or the other"),
        (lambda: hj.EnsembleQ(network=(lambda k, x: x, lambda p, x: x)), "each of the 2 actions"),
        (lambda: hj.LSVIUCB(features=lambda x: jnp.ones((3, 3))), r"features must give \[d\]"),
    ],
)
def test_bad_settings_are_named(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        hj.run(Corridor(), make())


def test_a_buffer_too_large_for_memory_is_refused():
    oracle = hj.EnsembleQ(buffer_size=2**30)
    with pytest.raises(ValueError, match=r"TB of memory.*lower buffer_size"):
        hj.run(hj.CombinationLock(horizon=500), oracle)
    with pytest.raises(ValueError, match=r"TB of memory.*lower buffer_size"):
        hj.VectorLearner(512, 2, horizon=10, oracle=oracle)


def test_optimisers_with_other_settings_have_other_labels():
    fast, slow = (hj.EnsembleQ(optimizer=optax.adam(rate)) for rate in (0.01, 0.001))
    assert repr(fast) != repr(slow)
    assert repr(fast.replace(beta=1.0)) == repr(fast)


@pytest.mark.slow
def test_the_ensemble_finds_the_optimal_values_in_any_units_and_resumes(tmp_path):
    oracle = hj.EnsembleQ(discount=0.5, n_steps=1, conservatism=0, **SMALL)
    envs = [Corridor(), Corridor(cost=1e-5, unit=1e4, origin=-1e6)]
    call = {"n_offline": 50, "n_online": 3, "trials": 2, "metrics": {"q": estimates}}
    result = hj.run(envs, oracle, **call)
    np.testing.assert_allclose(result["q"], np.broadcast_to(OPTIMAL, result["q"].shape), atol=0.02)
    assert (result["steps"].sel(episode=3) == 9).all()
    with stopped_after(3):
        hj.run(envs, oracle, **call, resume=tmp_path)
    xr.testing.assert_identical(hj.run(envs, oracle, **call, resume=tmp_path), result)


@pytest.mark.slow
def test_no_value_is_far_above_the_most_that_the_rewards_can_pay():
    env, oracle = hj.ClassicControl("CartPole-v1"), hj.EnsembleQ()

    def upright(env, oracle, state):
        return oracle.bounds(env.spec, state, jnp.zeros(4)).estimate.max()

    result = hj.run(env, oracle, n_offline=100, n_online=0, trials=2, metrics={"q": upright})
    # The pole can stay up for ever, and earn 1 at each step.
    np.testing.assert_allclose(result["q"], 1 / (1 - oracle.discount), rtol=0.05)


@pytest.mark.slow
def test_own_network_and_optimiser():
    def init(key, observation):
        return {"table": jax.random.normal(key, (3, 2))}

    def apply(params, observation):
        return params["table"][(observation[0] > 0).astype(int) + (observation[0] > 1)]

    settings = {"network": (init, apply), "optimizer": optax.sgd(0.5), "conservatism": 0}
    oracle, env = hj.EnsembleQ(discount=0.5, n_steps=1, **settings, **SMALL), Corridor()
    state = hj.simulate(env, oracle, jax.random.key(0), n_online=0, n_offline=50).state
    np.testing.assert_allclose(estimates(env, oracle, state), OPTIMAL, atol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(
    "features", [one_hot, lambda seen, action: 2 * seen + action == jnp.arange(8)]
)
def test_lsvi_with_one_hot_features_is_value_iteration_with_a_bonus_by_counts(features):
    oracle, env = hj.LSVIUCB(2.0, ridge=1e-3, features=features, discount=0.5), Corridor()
    state = hj.simulate(env, oracle, jax.random.key(0), n_online=10, n_offline=50).state
    np.testing.assert_allclose(estimates(env, oracle, state), OPTIMAL, atol=1e-3)
    rows, held = state.replay.rows, state.replay.holds(jnp.arange(len(state.replay.rows.action)))
    counts = np.bincount(rows.action[held & (rows.observation[:, 0] == 0)])
    bounds = oracle.bounds(env.spec, state, jnp.zeros(1))
    np.testing.assert_allclose(bounds.bonus, 2 / np.sqrt(counts), rtol=1e-3)
    assert (bounds.upper - bounds.estimate > bounds.bonus).all(), "later bonuses add up"


@pytest.mark.slow
def test_rivals_and_wrappers():
    lsvi = hj.LSVIUCB(features=one_hot, buffer_size=64)
    oracles = {
        "cloning": hj.BehaviorCloning(offline_updates=300),
        "hybrid": hj.HybridQ(),
        "wrapped": hj.Delayed(hj.Batched(hj.EpsilonGreedy(lsvi), 2), 1),
        "offline": hj.OfflineOnly(lsvi),
        "uniform": hj.Uniform(),
    }
    lazy = hj.Demonstrator(lambda seen: 0, epsilon=0.7)
    result = hj.run(Corridor(), oracles, behavior=lazy, n_offline=200, n_online=4, trials=1)
    *learned, uniform = result["value"].isel(episode=-1).values.ravel()
    assert learned == [-5, -3, -3, -3]
    assert uniform == pytest.approx(-(3 / 8 + 4 * 3 / 16 + 5 * 11 / 16), abs=0.4)


@pytest.mark.slow
def test_conformance():
    oracle = hj.EnsembleQ(offline_updates=5, updates=2, buffer_size=64)
    hj.check_conformance(hj.CombinationLock(3), oracle, behavior=hj.Demonstrator(epsilon=0.1))


@pytest.mark.slow
def test_an_action_that_does_not_exist_fails_the_trial():
    behavior, oracle = hj.Demonstrator(lambda seen: 7), hj.BehaviorCloning(offline_updates=300)
    with pytest.raises(hj.NumericalError, match="an action that does not exist"):
        hj.run(Corridor(), oracle, behavior=behavior, n_offline=200, n_online=4, trials=1)


@pytest.mark.slow
def test_the_defaults_drive_the_car_better_than_its_log_does():
    env, driver = hj.ClassicControl("MountainCar-v0"), hj.Demonstrator(epsilon=0.3)
    result = hj.run(env, behavior=driver, n_offline=50, n_online=100, trials=3, checkpoints=[100])
    assert result["value"].mean() >= -120
