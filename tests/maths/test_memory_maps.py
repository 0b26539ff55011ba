import jax
import pytest
import xarray as xr

import hybrid_jax as hj
from hybrid_jax.maths import memory_maps

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not memory_maps.MAPS.exists(), reason="only Linux counts memory maps"),
]


def count_maps():
    return len(memory_maps.MAPS.read_bytes().splitlines())


def one_run(n_arms):
    return hj.run(hj.LinearBandit.random(2, n_arms, 2), hj.LinUCB(beta=1), n_online=5, trials=2)


def one_decision(n_arms):
    learner = hj.Learner(range(n_arms), 1, oracle=hj.EpsilonGreedy(hj.LinUCB(beta=1)), seed=0)
    learner.update([1.0], [0], [1.0])
    return learner.bounds([1.0])


@pytest.mark.parametrize("job", [one_run, one_decision])
def test_models_of_ever_new_sizes_stay_within_the_limit(job, tmp_path, monkeypatch):
    first = job(2)
    jax.clear_caches()
    before = count_maps()
    job(3)
    each = count_maps() - before
    limit = before + 2 * each
    (tmp_path / "limit").write_text(str(int(limit / memory_maps.FULL)))
    monkeypatch.setattr(memory_maps, "LIMIT", tmp_path / "limit")
    for n_arms in range(4, 8):
        job(n_arms)
        assert count_maps() < limit + 1.5 * each
    xr.testing.assert_equal(job(2), first)
