import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hybrid_jax as hj
from hybrid_jax.core.stored import StoredEpisodes
from hybrid_jax.families.tabular import pools

ROUNDS, BLOCK = 30, 20
# One state and one step, in which the second of three actions pays.
CHOICE = hj.TabularMDP(np.ones((1, 1, 3, 1)), [[[0.0, 1.0, 0.0]]])


@jax.jit
def collect(behavior, seed, block):
    return behavior.collect(CHOICE, jax.random.key(seed), block, BLOCK)


def drawn(alpha, episodes, seed=0):
    """The numbers of a trial's stored episodes, read block by block. Odd ones are greedy."""
    prepared = hj.PoolMixture(alpha, rounds=ROUNDS).prepare(CHOICE, episodes)
    steps = prepared.episodes.steps._replace(reward=np.arange(2 * ROUNDS))
    numbered = prepared.replace(episodes=prepared.episodes.replace(steps=steps))
    blocks = [collect(numbered, seed, block).reward for block in range(2 * ROUNDS // BLOCK)]
    return np.concatenate(blocks).ravel()[:episodes].astype(int)


def test_one_pool_follows_the_bonus_and_the_other_the_reward():
    actions = pools.make_pools(CHOICE, ROUNDS, seed=0).steps.action
    assert actions[0::2].tolist() == [0, 1, 2] * (ROUNDS // 3)
    assert actions[1::2].tolist() == [1] * ROUNDS


@given(st.floats(0, 1), st.integers(1, ROUNDS), st.integers(0, 1000))
def test_a_log_has_its_share_of_each_pool_and_no_episode_twice(alpha, episodes, seed):
    numbers = drawn(alpha, episodes, seed)
    assert len(set(numbers)) == episodes
    assert abs((numbers % 2).sum() - alpha * episodes) <= 0.5 + 1e-9


def test_the_largest_log_is_both_pools_and_each_trial_has_its_own_order():
    first, second = (drawn(0.5, 2 * ROUNDS, seed).tolist() for seed in (0, 1))
    assert sorted(first) == sorted(second) == list(range(2 * ROUNDS))
    assert first != second


def test_equal_environments_share_their_pools_and_others_do_not():
    def pools_of(alpha, rewards):
        env = hj.TabularMDP(CHOICE.transitions, [[rewards]])
        return hj.PoolMixture(alpha, rounds=ROUNDS).prepare(env, 1).episodes

    assert pools_of(0, [0, 1, 0]) is pools_of(1, [0, 1, 0])
    assert pools_of(0, [0, 0, 1]).steps.action[1] == 2


@pytest.mark.parametrize(
    ("alpha", "n_offline", "pool"), [(1, 10_001, "greedy"), (0.25, 14_000, "exploring")]
)
def test_a_log_larger_than_a_pool_is_refused(alpha, n_offline, pool):
    with pytest.raises(ValueError, match=f"n_offline={n_offline:,} .* {pool} pool.* rounds"):
        hj.run(hj.MountainCar(), behavior=hj.PoolMixture(alpha), n_offline=[0, n_offline])


@pytest.mark.parametrize(
    "env", [hj.LinearBandit.random(1, 2, 2), hj.TabularMDP.random(1, 1, 2, noise=1.0)]
)
def test_pools_need_a_tabular_environment_with_known_rewards(env):
    with pytest.raises(TypeError, match="tabular env with known rewards"):
        hj.PoolMixture(0.5).prepare(env, 10)


@pytest.mark.parametrize("bad", [{"alpha": 1.5}, {"alpha": np.nan}, {"rounds": 0}, {"seed": -1}])
def test_a_bad_argument_is_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        hj.PoolMixture(**{"alpha": 0.5} | bad)


def test_stored_episodes_come_back_padded():
    values = np.arange(6, dtype="int8")
    stored = StoredEpisodes.of(hj.Trajectory(values, values, values, None), [1, 3, 2], longest=3)
    taken = jax.device_get(jax.jit(StoredEpisodes.take)(stored, np.array([2, 0, 3, 1])))
    episodes = [row[valid].tolist() for row, valid in zip(taken.action, taken.valid, strict=True)]
    assert episodes == [[4, 5], [0], [], [1, 2, 3]]
    assert (taken.action.dtype, taken.reward.dtype) == ("int32", "float32")


@pytest.mark.slow
def test_mountain_cars_pools_are_as_an_independent_implementation_found():
    stored = hj.PoolMixture(0.5).prepare(hj.MountainCar(), 2000).episodes
    steps = stored.steps
    reached = np.add.reduceat(steps.reward, stored.edges[:-1])
    assert reached[0::2].mean() == pytest.approx(0.10, abs=0.02)
    assert reached[1::2].mean() == pytest.approx(0.99, abs=0.01)
    moves = np.zeros((901, 3, 901), bool)
    moves[steps.observation, steps.action, steps.next_observation] = True
    assert moves.sum(axis=-1).max() <= 6


@pytest.mark.slow
def test_on_mountain_car_the_greedy_log_costs_regret_and_the_exploring_one_saves_it():
    result = hj.run(
        hj.MountainCar(),
        hj.UCBVI(beta=0.2, bonus_cap=1),
        behavior=[hj.PoolMixture(alpha) for alpha in (1, 0.5, 0)],
        n_offline=[0, 2000],
        n_online=10_000,
        trials=1,
        checkpoints=[10_000],
        dtype="float64",  # in float32 a trial's regret changes by a fifth with the CPU's rounding
    )
    (no_log, greedy), (_, mixed), (_, exploring) = result["regret"].squeeze().values
    assert exploring < mixed < no_log < greedy
    # An independent float64 implementation measured 552, 903 and 23.
    assert (no_log, greedy) == pytest.approx((552, 903), rel=0.2)
    assert exploring < 50
