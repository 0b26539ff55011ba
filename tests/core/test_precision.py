"""float32 over a million episodes."""

import numpy as np
import pytest

import hybrid_jax as hj
from hybrid_jax.runner import programs
from tests.core.telltale import BLOCK, TellingLinear, online_draws

MILLION = 1_000_000


@pytest.mark.slow
def test_bonuses_stay_within_a_hundredth_of_a_fresh_float64_solve():
    env, oracle = TellingLinear.paper(), hj.LinUCB(beta=5)
    offers = env.features[0]

    # Metrics are read before the block's closing refit, when the rank-one drift is at its largest.
    metrics = tuple(
        lambda env, oracle, state, arm=arm: oracle.bounds(env.spec, state, env.columns[0]).bonus[
            arm
        ]
        for arm in range(0, 100, 10)
    )
    trials, arms, stops = programs.Batch.of(0, [0]), [], programs.Stops.of([BLOCK], BLOCK, BLOCK)
    state = programs.init(env, oracle, trials)
    for block in np.arange(MILLION // BLOCK, dtype="int32"):
        state, told, measures = programs.online_block(
            env, oracle, trials, state, block, stops, rule="optimism", metrics=metrics
        )
        state, _ = programs.refresh(env, oracle, trials, state, (block + 1) * BLOCK)
        arms.append(np.asarray(told["regret"][0], int))
    assert measures.dtype == np.float32

    contexts, _ = online_draws(env, 0, 0, MILLION, "float32")
    pulled = env.features[contexts, np.concatenate(arms)]
    solved = np.linalg.solve(np.eye(10) + pulled.T @ pulled, offers.T).T
    exact = 5 * np.sqrt((solved * offers).sum(axis=1))
    np.testing.assert_allclose(measures[0, 0, 1:], exact[::10], rtol=0.01)


@pytest.mark.slow
def test_regret_keeps_its_small_terms():
    # Both bounds are clipped to a tie, so the first arm is always played, and loses 0.001.
    env = hj.LinearBandit([[[0.999], [1.0]]], [1.0])
    result = hj.run(
        env, hj.LinUCB(beta=1, clip=(0, 0)), n_online=MILLION, trials=1, checkpoints=[MILLION]
    )
    assert result["regret"].item() == pytest.approx(1000, rel=1e-6)
    assert np.cumsum(np.full(MILLION, 0.001, "float32"))[-1] != pytest.approx(1000, rel=1e-3)


@pytest.mark.slow
def test_counts_and_reward_sums_stay_exact_past_two_to_the_24():
    env = hj.TabularMDP([[[1.0]]], [[0.1]], horizon=1001, known_rewards=False)
    metrics = {
        "excess": lambda env, oracle, state: state.pooled.visits[0, 0] - 2**24,
        "earned": lambda env, oracle, state: state.pooled.rewards.value[0, 0, 0],
    }
    sizes = {"n_offline": 16_800, "n_online": 1, "trials": 1, "checkpoints": [1]}
    result = hj.run(env, hj.UCBVI(beta=1), metrics=metrics, **sizes)
    assert result["excess"].item() == 16_801 * 1001 - 2**24
    assert result["earned"].item() == pytest.approx(0.1 * 16_801 * 1001, rel=1e-3)


@pytest.mark.slow
def test_features_that_float32_cannot_separate_are_an_error_that_float64_mends():
    env = hj.LinearBandit([[[1e4, 1e4], [1e4, 1e4 + 1e-3]]], [1e-4, 0])
    with pytest.raises(hj.NumericalError, match=r"trial 0 failed .*episode"):
        hj.run(env, hj.LinUCB(beta=1), n_online=1000, trials=1)
    result = hj.run(env, hj.LinUCB(beta=1), n_online=1000, trials=1, dtype="float64")
    assert np.isfinite(result["gap"]).all()
