"""A saved learner holds nobody's rows, and copies of a learner explore on their own."""

import copy
import multiprocessing
import zipfile

import jax.numpy as jnp
import numpy as np
import pytest

import hybrid_jax as hj

RANDOM = np.random.default_rng(0)
SALARIES, ARMS = RANDOM.uniform(2e4, 9e4, 1500), RANDOM.integers(3, size=1500)
CLICKS = 1.0 * (RANDOM.random(1500) < SALARIES / 1e5)


def salaries_in(path):
    with zipfile.ZipFile(path) as archive:
        arrays = [np.load(archive.open(x)) for x in archive.namelist() if x.endswith(".npy")]
    return np.isin(SALARIES, np.concatenate([x.ravel() for x in arrays])).sum()


class Remembering(hj.Wrapper):
    def init_own(self, spec):
        return jnp.zeros(50)

    def update(self, spec, state, trajectory):
        own = jnp.append(state.own[1:], trajectory.observation[0, 0])
        return super().update(spec, state, trajectory)._replace(own=own)


@pytest.mark.parametrize("oracle", [None, hj.KernelUCB(16), hj.LogisticUCB(), hj.LinUCB(1)])
def test_no_row_is_saved_before_or_after_a_load(oracle, tmp_path):
    learner, path = hj.Learner(3, 1, oracle), tmp_path / "learner.zip"
    for rows in np.split(np.arange(1500), 3):
        learner.update(SALARIES[rows], ARMS[rows], CLICKS[rows])
        learner.save(path)
        assert salaries_in(path) == 0
        before, learner = learner.bounds([5e4]), hj.Learner.load(path)
        np.testing.assert_allclose(
            learner.bounds([5e4]).to_dataarray(), before.to_dataarray(), atol=1e-3
        )
    learner.update(SALARIES[:100], ARMS[:100], CLICKS[:100])
    learner.save(path, rows=True)
    assert salaries_in(path) == 100


@pytest.mark.parametrize("oracle", [hj.Delayed(hj.LinUCB(1)), Remembering(hj.LinUCB(1))])
def test_an_oracle_that_needs_rows_is_saved_only_on_request(oracle, tmp_path):
    learner, path = hj.Learner(3, 1, oracle), tmp_path / "learner.zip"
    learner.update(SALARIES, ARMS, CLICKS)
    for _ in range(2):
        with pytest.raises(ValueError, match=r"holds rows.*rows=True"):
            learner.save(tmp_path / "refused.zip")
        learner.save(path, rows=True)
        learner = hj.Learner.load(path, oracle)
    assert not (tmp_path / "refused.zip").exists()


def picks(learner):
    return tuple(learner.act(np.ones(64), epsilon=1))


def test_copies_explore_on_their_own_unless_they_have_a_seed(tmp_path):
    for seed, n_different in [(None, 4), (7, 1)]:
        (learner := hj.Learner(2, 1, seed=seed)).save(tmp_path / "base")
        copies = [hj.Learner.load(tmp_path / "base"), copy.deepcopy(learner), learner]
        assert len(set(map(picks, [*copies, hj.Learner(2, 1, seed=seed)]))) == n_different


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_forks_explore_on_their_own():
    learner, context = hj.Learner(2, 1), multiprocessing.get_context("fork")
    queue = context.SimpleQueue()
    for _ in range(2):
        (child := context.Process(target=lambda: queue.put(picks(learner)))).start()
        child.join()
    assert len({queue.get(), queue.get(), picks(learner)}) == 3


def test_a_seed_is_not_the_stream_of_the_caller_who_uses_it_too():
    arms = hj.Learner(2, 1, hj.LinUCB(1), seed=0).act(np.ones(20_000), epsilon=1)
    clicks = np.random.default_rng(0).random(20_000) < 0.1
    assert [clicks[arms == arm].mean() for arm in (0, 1)] == pytest.approx([0.1, 0.1], abs=0.012)
