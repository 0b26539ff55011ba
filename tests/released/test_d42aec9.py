"""Saved learners and resume folders of format 3, as commit d42aec9 wrote them, open whole."""

import json
import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import hybrid_jax as hj
from tests.released import programs_d42aec9 as programs

STORED = Path(__file__).with_name("d42aec9")
ANSWERS = json.loads((STORED / "answers.json").read_text())
pytestmark = pytest.mark.filterwarnings("ignore::hybrid_jax.DataWarning")


def assert_answers(learner, expected, estimates=1e-9, bounds=1e-9):
    found = programs.answers(learner)
    assert found["n_rows"] == expected["n_rows"]
    for name, tolerance in [("estimate", estimates), ("lower", bounds), ("upper", bounds)]:
        np.testing.assert_allclose(found[name], expected[name], rtol=0, atol=tolerance)


@pytest.mark.parametrize("name", programs.LEARNERS)
def test_a_saved_learner_answers_as_it_did(name, tmp_path):
    (oracle, options), expected = programs.LEARNERS[name], ANSWERS[name]["saved"]
    with warnings.catch_warnings(action="error"):  # such as that its oracle was another
        hj.Learner.load(STORED / f"{name}.zip", oracle=oracle)
    learner = hj.Learner.load(STORED / f"{name}.zip")
    assert repr(learner.oracle) == repr(oracle)
    assert learner.trust == pytest.approx(expected["trust"])
    if name in ("learn-sound", "learn-stale"):  # `bounds` first weighs the log by today's rule
        expected = programs.answers(programs.taught(oracle, **options))
    # A kernel's widths have changed a little.
    assert_answers(learner, expected, bounds=1e-4 if "kernel" in name else 1e-9)

    learner.save(tmp_path / "again.zip")  # which may refit it
    assert_answers(hj.Learner.load(tmp_path / "again.zip"), programs.answers(learner))


@pytest.mark.parametrize("name", programs.LEARNERS)
def test_a_saved_learner_goes_on_learning(name):
    """The models have changed, so it may differ by a tenth of what the rows change."""
    learner = hj.Learner.load(STORED / f"{name}.zip")
    saved, later = ANSWERS[name]["saved"], ANSWERS[name]["later"]
    programs.carry_on(learner)
    change = np.abs(np.subtract(later["upper"], saved["upper"])).max()
    slack = change / (4 if name == "features-kernel" else 10)  # which builds a new basis
    assert_answers(learner, later, slack, slack)


@pytest.mark.parametrize("name", ["learn-sound", "learn-stale", "learn-fixed", "learn-forgets"])
def test_a_saved_log_is_weighed_as_a_new_learner_weighs_it(name):
    oracle, options = programs.LEARNERS[name]
    loaded, new = hj.Learner.load(STORED / f"{name}.zip"), programs.taught(oracle, **options)
    for learner in (loaded, new):
        programs.teach(learner, programs.rows(200, 3), 200)
    assert loaded.trust == pytest.approx(new.trust, abs=0.02)
    assert_answers(loaded, programs.answers(new), 0.01, 0.01)


@pytest.mark.parametrize("name", ["default", "features"])
def test_the_rows_in_a_saved_copy_merge(name):
    learner, worker = (hj.Learner.load(STORED / f"{name}{end}.zip") for end in ("", "-worker"))
    assert_answers(worker, ANSWERS[name]["worker"])
    taught = hj.Learner.load(STORED / f"{name}.zip")
    programs.teach(taught, programs.rows(12, 5), 4)
    for _ in range(2):
        learner.merge(worker)
        assert_answers(learner, programs.answers(taught))


@pytest.mark.parametrize("name", [name for name in programs.LEARNERS if "features" in name])
def test_a_saved_learner_takes_a_new_arm_by_its_features(name):
    learner = hj.Learner.load(STORED / f"{name}.zip")
    learner.add_arms(programs.NEW_OFFER)
    assert_answers(learner, ANSWERS[name]["grown"], 0.01, 0.01)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:resume folder .* other software")
@pytest.mark.parametrize("name", programs.RUNS)
def test_an_unfinished_folder_is_finished(name, tmp_path):
    stored = xr.load_dataset(STORED / f"{name}.nc")
    result = programs.run(name, resume=shutil.copytree(STORED / name, tmp_path / name))
    xr.testing.assert_equal(*(each.sel(episode=slice(1000)) for each in (result, stored)))
    xr.testing.assert_allclose(result["regret"], stored["regret"], atol=0.3)
