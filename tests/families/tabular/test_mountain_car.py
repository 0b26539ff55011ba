import gymnasium
import jax
import numpy as np
import pytest
from scipy.stats import ks_2samp

import hybrid_jax as hj
from hybrid_jax.families.tabular.environments.mountain_car import drive

GOAL, START = 900, -0.47260767
VELOCITY_BINS = np.arange(901) % 30
POLICIES = {
    "swing": np.where(VELOCITY_BINS >= 15, 2, 0),
    "always right": np.full(901, 2),
    "random": np.random.default_rng(0).integers(3, size=901),
}
play = jax.jit(hj.MountainCar().play)


def cell(position, velocity):
    if position >= 0.5:
        return GOAL
    place = np.digitize(position, np.linspace(-1.2, 0.5, 31)[1:-1])
    return 30 * place + np.digitize(velocity, np.arange(-14, 15) * 0.14 / 30)


def drive_in_gymnasium(policy, start):
    """The states in which the paper's agent acts."""
    car = gymnasium.make("MountainCar-v0").unwrapped
    car.state, states = np.array([start, 0.0]), []
    while len(states) < 200 and GOAL not in states:
        states.append(cell(*car.state))
        car.step(int(policy[states[-1]]))
    return states


@pytest.mark.parametrize(("x64", "tolerance"), [(True, 1e-14), (False, 2e-7)])
def test_one_step_is_gymnasiums_from_anywhere(x64, tolerance):
    random, car = np.random.default_rng(0), gymnasium.make("MountainCar-v0").unwrapped
    # Drawn past the limits and clipped, so that many cars are at a wall or at top speed.
    positions = random.uniform(-1.3, 0.7, 2000).clip(-1.2, 0.6)
    velocities = random.uniform(-0.08, 0.08, 2000).clip(-0.07, 0.07)
    actions, expected = random.integers(3, size=2000), []
    for position, velocity, action in zip(positions, velocities, actions, strict=True):
        car.state = (position, velocity)
        car.step(action)
        expected.append(car.state)
    with jax.enable_x64(x64):
        found = np.transpose(jax.jit(drive)(positions, velocities, actions))
    np.testing.assert_allclose(found, expected, atol=tolerance, rtol=0)


@pytest.mark.parametrize("name", POLICIES)
@pytest.mark.parametrize("start", [START, -0.6, -0.53, -0.4])
def test_an_episode_is_gymnasiums_step_for_step(name, start):
    states = drive_in_gymnasium(POLICIES[name], start)
    with jax.enable_x64():
        episode, regret = jax.device_get(play(POLICIES[name][None].astype("int32"), start))
    steps = jax.tree.map(lambda part: part[episode.valid], episode)
    assert steps.observation.tolist() == states
    assert steps.action.tolist() == POLICIES[name][states].tolist()
    assert steps.next_observation[:-1].tolist() == states[1:]
    assert steps.reward.tolist() == [state == GOAL for state in states]
    assert regret == (GOAL not in states) == (name != "swing")
    assert not steps.terminated.any()
    if name == "swing":
        assert steps.next_observation[-1] == states[0]


def test_the_start_is_fixed_unless_asked_and_then_gymnasiums():
    car = gymnasium.make("MountainCar-v0")
    theirs = [car.reset(seed=seed)[0][0] for seed in range(1000)]
    ours = np.asarray(hj.MountainCar(random_start=True).draw(jax.random.key(0), 1000))
    assert ks_2samp(ours, theirs).pvalue > 0.01
    assert np.all((ours >= -0.6) & (ours <= -0.4))
    np.testing.assert_allclose(hj.MountainCar().draw(jax.random.key(0), 1000), START)


def test_with_a_random_start_the_gap_is_the_share_of_starts_that_fail():
    # Never pushing at low speed strands the cars that start near the valley's floor.
    policy = np.where(np.isin(VELOCITY_BINS, (14, 15)), 1, POLICIES["swing"])
    starts = np.linspace(-0.6, -0.4, 41)[1::2]
    failed = np.mean([GOAL not in drive_in_gymnasium(policy, start) for start in starts])
    gap = jax.jit(hj.MountainCar(random_start=True).gap)(policy[None].astype("int32"))
    assert 0.1 < failed < 0.9
    assert gap == pytest.approx(failed, abs=0.075)


@pytest.mark.slow
def test_with_no_log_regret_is_near_the_authors():
    result = hj.run(
        hj.MountainCar(),
        hj.UCBVI(beta=0.2, bonus_cap=1),
        n_online=1000,
        trials=1,
        checkpoints=[1000],
    )
    assert result["regret"].item() == pytest.approx(450, rel=0.15)


@pytest.mark.slow
def test_a_successor_that_does_not_fit_stops_the_run():
    with pytest.raises(hj.NumericalError, match=r"trial 0 .*max_successors"):
        hj.run(hj.MountainCar(max_successors=2), hj.UCBVI(beta=0.2), n_online=10, trials=1)


@pytest.mark.slow
def test_the_default_learns_no_slower_than_the_published_oracle():
    oracles = [hj.UCBVI(), hj.UCBVI(beta=0.2, bonus_cap=1)]
    result = hj.run(hj.MountainCar(), oracles, trials=1, checkpoints=[300, 1000])
    default, published = result["regret"].squeeze().values
    assert (default <= published).all()
