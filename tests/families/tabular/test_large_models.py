"""A large model's list of moves and its thresholds on demand change nothing but the time."""

import itertools
from unittest import mock

import jax
import numpy as np
import pytest
import xarray as xr

import hybrid_jax as hj
from hybrid_jax.families.tabular import counts, transition_list
from hybrid_jax.families.tabular.environments import mdp
from hybrid_jax.runner import progress as saving
from hybrid_jax.runner.tasks import Driver

H, S, A = 2, 128, 33
SPEC = hj.TabularSpec(S, A, H, has_endings=True)


def steps(random, n):
    states, following = random.integers(S, size=(2, n), dtype="int32")
    actions, stages = (random.integers(size, size=n, dtype="int32") for size in (A, H))
    valid, ended = random.random(n) < 0.9, random.random(n) < 0.2
    return hj.Trajectory(states, actions, random.random(n), valid, stages, following, ended)


@jax.jit
def absorbed(oracle, state, batch):
    state = oracle.absorb(SPEC, state, batch)
    blind = state.pooled._replace(transitions=0 * state.pooled.transitions)
    listed = counts.sum_over_transitions(blind.at_step(1), np.ones(S)).sum()
    return state, oracle.plan(SPEC, state, "optimism").action_values, listed


@pytest.mark.slow
def test_the_list_gives_the_bounds_of_the_counts_until_it_is_full_and_after():
    oracle, random = hj.UCBVI(confidence=0.1), np.random.default_rng(0)
    with jax.enable_x64():
        state, plain, was_read = oracle.init(SPEC), oracle.init(SPEC, np), []
        for _ in range(3):
            plain = oracle.absorb(SPEC, plain, batch := steps(random, 30_000))
            state, upper, listed = absorbed(oracle, state, batch)
            np.testing.assert_allclose(upper, oracle.plan(SPEC, plain, "optimism").action_values)
            was_read.append(bool(listed == plain.pooled.transitions[1].sum()))
    assert was_read == [True, True, False]


@pytest.mark.slow
def test_thresholds_on_demand_are_those_of_the_table(monkeypatch):
    def played():
        env = hj.TabularMDP.random(3, 6, 2)
        draws = env.draw(jax.random.key(0), 300)
        episodes = jax.jit(jax.vmap(lambda draw: env.play(np.zeros((3, 6), int), draw)[0]))(draws)
        return env.next_thresholds is None, episodes.next_observation.tolist()

    (before, expected), _ = played(), monkeypatch.setattr(mdp, "MAX_THRESHOLDS", 0)
    assert (before, played()) == (False, (True, expected))


@pytest.mark.slow
@pytest.mark.parametrize("oracle", [hj.UCBVI(beta=0.1), hj.PosteriorSampling()], ids=str)
def test_a_folder_from_before_the_list_goes_on_to_the_same_result(oracle, tmp_path):
    env, options = hj.TabularMDP.random(H, S, A), {"n_offline": 50, "n_online": 110, "trials": 1}
    options |= {"checkpoints": [0, 110], "dtype": "float64"}

    def two_blocks(driver, progress, advance=Driver.advance):
        return itertools.islice(advance(driver, progress), 2)

    def by_position(blocks, paths, arrays, snapshot=saving.SavedTask):
        return snapshot(blocks, None, arrays)

    jax.clear_caches()
    with (
        mock.patch.object(transition_list, "LARGE_ENTRIES", np.inf),
        mock.patch.object(Driver, "advance", two_blocks),
        mock.patch.object(saving, "SavedTask", by_position),
    ):
        unfinished = hj.run(env, oracle, resume=tmp_path, **options)
    jax.clear_caches()
    whole = hj.run(env, oracle, **options)
    assert not unfinished.equals(whole)
    xr.testing.assert_allclose(hj.run(env, oracle, resume=tmp_path, **options), whole)
