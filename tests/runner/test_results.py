"""What a run leaves behind: its Dataset, and the memory that it took."""

import gc
import json
import tracemalloc

import jax
import numpy as np
import pytest
import xarray as xr

import hybrid_jax as hj
from hybrid_jax.core.records import describe
from hybrid_jax.runner import schedule
from hybrid_jax.runner.tasks import Driver
from tests.runner.counting import Counter, Echo, Idle
from tests.runner.jobs import tiny_run


@pytest.mark.slow
def test_a_result_survives_netcdf(tmp_path):
    table = hj.ProbabilityTable([0.5, 0.5], name="=Größe, 郊")
    result = tiny_run(behavior=table, n_offline=0, seed=2**63 - 1, checkpoints=range(20_001))
    result.to_netcdf(tmp_path / "result.nc")
    loaded = xr.load_dataset(tmp_path / "result.nc")
    xr.testing.assert_identical(loaded, result)
    assert loaded["regret"].dtype == "float32"


@pytest.mark.slow
def test_the_attributes_and_the_arrays_suffice_to_run_it_again():
    env = hj.LinearBandit([[[1.0], [-0.5]], [[0.1], [0.2]]], [0.3], noise=0.5)
    oracle, behavior = hj.LinUCB(beta=0.7, ridge=2), hj.Boltzmann(np.inf)
    result = tiny_run(env=env, oracle=oracle, behavior=behavior, seed=5, checkpoints=[3, 1700])

    def build(table, **arrays):
        assert all(describe(array) == table[name] for name, array in arrays.items())
        arguments = {name: float(v) if v == "inf" else v for name, v in table.items()} | arrays
        return getattr(hj, arguments.pop("type"))(**arguments)

    settings = json.loads(result.attrs["settings"])
    again = hj.run(
        build(settings.pop("env"), features=env.features, theta=env.theta),
        [build(each) for each in settings.pop("oracles")],
        behavior=[build(each) for each in settings.pop("behaviors")],
        **settings,
    )
    xr.testing.assert_identical(again, result)


@pytest.mark.slow
def test_a_result_records_the_setting_that_changed_its_numbers():
    usual = tiny_run()
    with jax.threefry_partitionable(False):
        other = tiny_run()
    assert not usual["regret"].equals(other["regret"])
    changed = {name for name in usual.attrs if usual.attrs[name] != other.attrs[name]}
    assert changed == {"jax_threefry_partitionable"}


@pytest.mark.slow
def test_strict_promotion_changes_nothing():
    log = hj.read_log(hj.example_log(300), action="offer", reward="profit", context=["age"])
    jobs = [
        lambda: hj.run(hj.LinearBandit.random(3, 4, 2), n_offline=9, n_online=9, trials=2),
        lambda: hj.run(hj.TabularMDP.random(2, 3, 2), n_offline=9, n_online=9, trials=2),
        lambda: (
            hj.design_behavior(hj.LinearBandit.random(3, 4, 2), n_offline=50, n_online=50).table
        ),
        lambda: hj.check_conformance(hj.LinearBandit.random(3, 4, 2)),
        lambda: hj.audit(log, oracle=hj.LinUCB(), n_online=0, quiet=True),
    ]
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        strict = [job() for job in jobs]
    for found, job in zip(strict[:2], jobs, strict=False):
        xr.testing.assert_identical(found, job())


@pytest.mark.slow
@pytest.mark.parametrize("size", ["n_offline", "n_online", "trials"])
def test_memory_beyond_the_result_does_not_grow(size, monkeypatch):
    on_device, advance = [], Driver.advance

    gc.collect()  # earlier tests' arrays would count

    def watched(driver, progress):
        yield from advance(driver, progress)
        on_device.append(sum(array.nbytes for array in jax.live_arrays()))

    def peak(**sizes):
        tracemalloc.start()
        try:
            result = hj.run(
                Echo(), Counter(), behavior=Idle(), checkpoints=[sizes["n_online"]], **sizes
            )
            return tracemalloc.get_traced_memory()[1] - result.nbytes + on_device[-1]
        finally:
            tracemalloc.stop()

    monkeypatch.setattr(Driver, "advance", watched)
    monkeypatch.setattr(schedule, "_count_workers", lambda: 1)
    small = {"n_offline": 3000, "n_online": 3000, "trials": 128}
    hj.run(Echo(), Counter(), behavior=Idle(), **small)  # compiles
    # One float32 for each added episode and trial would be 13 MB.
    assert peak(**small | {size: 10 * small[size]}) < peak(**small) + 500_000
