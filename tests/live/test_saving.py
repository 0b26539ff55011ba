import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest

import hybrid_jax as hj
from tests.outside import Averages, TakesTurns

FORMAT_1 = Path(__file__).parent / "format_1"


def play_bandit(learner, shape, seed):
    rng, record = np.random.default_rng(seed), []
    for size in [1] * 12 + [5] + [1] * 3:
        contexts = rng.normal(size=(size, *shape))
        arms, probability = learner.act(contexts, epsilon=0.3, return_probability=True)
        learner.update(contexts, arms, rng.normal(size=size), offline=seed == 0)
        record += [arms.tolist(), probability.tolist()]
    return record, learner.bounds(contexts).to_dataarray().values.tolist()


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize(
    "oracle",
    [
        hj.LinUCB(),
        hj.LinUCB(beta=1.0, bonus_cap=np.inf, clip=(-1, 2), ridge=0.3, max_bias=0.1),
        hj.PosteriorSampling(),
    ],
)
def test_a_loaded_learner_continues_to_the_bit(tmp_path, oracle, shared):
    learner = hj.Learner(["é", 2**70], 4, oracle, shared=shared, seed=5)
    learner.add_arms("late")
    shape = (3, 4) if shared else (4,)
    for seed in (0, 1):
        play_bandit(learner, shape, seed)
    learner.save(tmp_path / "learner.zip")
    loaded = hj.Learner.load(tmp_path / "learner.zip")
    assert repr(loaded) == repr(learner)
    assert play_bandit(loaded, shape, 2) == play_bandit(learner, shape, 2)


@pytest.mark.parametrize("stationary", [False, True])
@pytest.mark.parametrize("oracle", [hj.UCBVI(max_bias=0.1), hj.PosteriorSampling()])
def test_a_tabular_learner_continues_in_the_middle_of_an_episode(tmp_path, oracle, stationary):
    def play(learner, times):
        actions = []
        for time in times:
            actions.append(learner.act(time % 3, time % 4))
            learner.update(time % 3, actions[-1], time % 7 - 2, (time + 1) % 3, step=time % 4)
        return actions, learner.bounds().to_dataarray().values.tolist()

    learner = hj.TabularLearner(3, ["x", "y"], 4, oracle, stationary=stationary, seed=0)
    play(learner, range(21))
    learner.save(tmp_path / "learner.zip")
    loaded = hj.TabularLearner.load(tmp_path / "learner.zip")
    assert play(loaded, range(21, 40)) == play(learner, range(21, 40))


def test_a_bandit_file_of_format_1():
    """Saved from LinUCB(beta=1) on the rows (red, Oslo, 1) and (205, Lyon, 0), with no numbers."""
    learner = hj.Learner.load(FORMAT_1 / "bandit.zip")
    bounds = learner.bounds({"city": "Oslo"})
    assert learner.arms == (205, "red")
    np.testing.assert_allclose(bounds.estimate, [[0, 2 / 3]])
    np.testing.assert_allclose(bounds.upper - bounds.estimate, np.sqrt([[5 / 3, 2 / 3]]))
    # It had the default seed, so each copy now explores on its own.
    both = learner, hj.Learner.load(FORMAT_1 / "bandit.zip")
    assert len({tuple(x.act({"city": ["Oslo"] * 64}, epsilon=1)) for x in both}) == 2


def test_a_tabular_file_of_format_1():
    """Saved from UCBVI(beta=0) with H = 2, after a → b paid 0.25 and an ending from b paid 1."""
    learner = hj.Learner.load(FORMAT_1 / "tabular.zip")
    estimate = learner.bounds(["a", "b"]).estimate
    assert (learner.states, learner.actions) == (("a", "b", "c"), ("go", "stop"))
    assert estimate.sel(row=0, action="go") == 1.25
    assert estimate.sel(row=1, action="stop") == 1


@pytest.mark.parametrize("sample", ["format_2", "format_3", "format_4"])
def test_files_of_later_formats(sample):
    """The learners of the two tests above, and one whose oracle is a user's."""
    folder = FORMAT_1.with_name(sample)
    bounds = hj.Learner.load(folder / "bandit.zip").bounds({"city": "Oslo"})
    np.testing.assert_allclose(bounds.upper, np.add([0, 2 / 3], np.sqrt([[5 / 3, 2 / 3]])))
    bounds = hj.Learner.load(folder / "tabular.zip").bounds("a")
    assert bounds.estimate.sel(action="go") == 1.25
    state = hj.Learner.load(folder / "own.zip", oracle=TakesTurns(Averages())).state
    assert (state.own, state.inner["paid"].tolist()) == (1, [0.5, 0])


def test_damage_anywhere_is_noticed_or_harmless(tmp_path):
    whole, path = (FORMAT_1 / "bandit.zip").read_bytes(), tmp_path / "damaged.zip"
    rows, refusals = {"city": ["Oslo", "Lyon"] * 9}, []
    expected = hj.Learner.load(FORMAT_1 / "bandit.zip").bounds(rows)
    for place in range(0, len(whole), 5):
        for damaged in (
            whole[:place],
            whole[:place] + bytes([whole[place] ^ 255]) + whole[place + 1 :],
        ):
            path.write_bytes(damaged)
            try:
                loaded = hj.Learner.load(path)
            except ValueError as error:
                refusals.append(str(error))
            else:
                assert loaded.bounds(rows).equals(expected)
    assert len(refusals) > len(whole) / 4
    assert all("damaged" in message and str(path) in message for message in refusals)


def rewritten(path, settings=None, theta=None):
    with zipfile.ZipFile(FORMAT_1 / "bandit.zip") as source, zipfile.ZipFile(path, "w") as target:
        members = {name: source.read(name) for name in source.namelist()}
        members["settings.json"] = json.dumps(
            json.loads(members["settings.json"]) | (settings or {})
        )
        if theta is not None:
            np.save(buffer := io.BytesIO(), theta)
            members["pooled.theta.npy"] = buffer.getvalue()
        for name, content in members.items():
            target.writestr(name, content)
    return path


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"settings": {"version": 99}}, "version 99, which is newer .* upgrade"),
        ({"settings": {"format": "other"}}, "not a saved learner"),
        ({"settings": {"oracle": {"type": "Other"}}}, "damaged"),
        ({"theta": np.zeros((2, 4))}, "does not fit its settings"),
        ({"theta": np.full((2, 3), np.nan)}, "not finite"),
        ({"theta": np.zeros((2, 3), object)}, "object"),
    ],
)
def test_files_that_cannot_be_read(tmp_path, change, message):
    with pytest.raises(ValueError, match=message):
        hj.Learner.load(rewritten(tmp_path / "learner.zip", **change))


def test_the_wrong_kind_of_learner_is_named():
    with pytest.raises(ValueError, match="another kind of learner, 'bandit'"):
        hj.TabularLearner.load(FORMAT_1 / "bandit.zip")


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def full_disk(*_, **__):
        raise OSError("No space left on device")

    learner, path = hj.Learner(2, 1), tmp_path / "learner.zip"
    learner.save(path)
    learner.update([1.0], 0, 1.0)
    monkeypatch.setattr(np.lib.format, "write_array", full_disk)
    with pytest.raises(OSError, match="No space"):
        learner.save(path)
    assert list(tmp_path.iterdir()) == [path]
    assert hj.Learner.load(path).n_rows == 0
