"""What commit 66c3642 stored still opens, and its programs give what they gave."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import hybrid_jax as hj
from tests.released import programs

STORED = Path(__file__).with_name("66c3642")
pytestmark = pytest.mark.filterwarnings("ignore:the rewards|every reward")

ANSWERS = json.loads((STORED / "answers.json").read_text())


def assert_as_stored(result, name):
    stored = xr.load_dataset(STORED / f"{name}.nc")
    tolerance = 1e-5 if stored.attrs["dtype"] == "float32" else 1e-10
    xr.testing.assert_allclose(result, stored, rtol=tolerance, atol=tolerance)
    assert result.attrs.keys() >= stored.attrs.keys()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:resume folder .* other software")
@pytest.mark.parametrize("name", programs.RUNS)
def test_seeded_curves_and_an_unfinished_folder(name, tmp_path):
    if name in ("shared", "disjoint"):
        labels = xr.load_dataset(STORED / f"{name}.nc")["oracle"]
        result = programs.run(name, programs.tied_to_units)
        assert_as_stored(result.assign_coords(oracle=labels), name)
    else:
        assert_as_stored(programs.run(name), name)
    folder = shutil.copytree(STORED / name, tmp_path / name)
    assert_as_stored(programs.run(name, resume=folder), name)


def test_a_result_file_is_drawn():
    figure = hj.plot(xr.load_dataset(STORED / "shared.nc"))
    assert [len(axes.lines) for axes in figure.axes] == [4, 4]


@pytest.mark.parametrize("name", programs.LEARNERS)
def test_a_saved_learner_carries_on_as_it_would_have(name, tmp_path):
    learner = hj.Learner.load(STORED / f"{name}.zip")
    learner.save(tmp_path / "again.zip")
    for each in (learner, hj.Learner.load(tmp_path / "again.zip")):
        np.testing.assert_allclose(programs.carry_on(name, each), ANSWERS[name], atol=1e-9)


def test_the_documented_linear_algebra():
    from hybrid_jax.maths.linalg import cholesky, solve

    matrix = np.array([[4.0, 2.0], [2.0, 5.0]])
    np.testing.assert_allclose(cholesky(matrix), [[2, 0], [1, 2]])
    np.testing.assert_allclose(solve(matrix, np.array([[6.0], [7.0]])), [[1], [1]])


@pytest.mark.slow
def test_the_documented_parts_of_a_state():
    sizes = {"n_online": 400, "trials": 1, "checkpoints": [400]}
    env = hj.LinearBandit(programs.SHARED.features, programs.SHARED.theta, noise=0)
    metrics = {"first": lambda env, oracle, state: state.pooled.theta[0, 0]}
    assert hj.run(env, metrics=metrics, **sizes)["first"].item() == pytest.approx(0.5, abs=0.02)
    metrics = {"steps": lambda env, oracle, state: state.pooled.visits.sum()}
    assert hj.run(programs.KNOWN, metrics=metrics, **sizes)["steps"].item() == 3 * 400
