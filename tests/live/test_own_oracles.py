"""Any oracle acts, learns, saves and loads."""

import json
import sys
import zipfile
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import hybrid_jax as hj
from tests.outside import Averages, Fixed, MostPulled, TakesTurns, Timid, Unchanged
from tests.released import programs

ONE = [[1.0]]


def taught(oracle, **options):
    learner = hj.Learner(["a", "b", "c"], 1, oracle, **options)
    learner.update(np.ones((5, 1)), ["a", "a", "a", "a", "b"], [1.0, 1.0, 2.0, 2.0, 1.75])
    return learner


def test_bounds_are_all_that_an_oracle_needs():
    learner = taught(Averages())
    bounds = learner.bounds(ONE).to_dataarray().values[:, 0]
    assert bounds.tolist() == [[1.5, 1.75, 0], [1, 0.75, -np.inf], [2, 2.75, np.inf]]
    assert learner.act(ONE * 2, available=[["a", "b", "c"], ["a", "b"]]).tolist() == ["c", "b"]
    assert learner.recommend(ONE * 2, available=[["a", "b"], ["c"]]).tolist() == ["a", "c"]
    assert learner.state["paid"].dtype == np.float64
    assert not jax.config.jax_enable_x64


def test_ties_fall_at_random_with_their_propensity():
    arms, chances = hj.Learner(3, 1, Averages(), seed=0).act(
        np.ones((600, 1)), return_probability=True
    )
    np.testing.assert_allclose(np.bincount(arms) / 600, 1 / 3, atol=0.07)
    np.testing.assert_allclose(chances, 1 / 3)


@pytest.mark.slow
def test_without_bounds_only_bounds_is_refused():
    learner = taught(MostPulled())
    assert learner.recommend(ONE).tolist() == ["a"]
    assert learner.recommend(ONE, available=["c"]).tolist() == ["c"]
    arms, chances = learner.act(np.ones((30, 1)), return_probability=True)
    assert set(arms) == {"a", "b", "c"}
    np.testing.assert_allclose(chances, 1 / 3, atol=0.05)
    with pytest.raises(TypeError, match="MostPulled has no estimates or bounds"):
        learner.bounds(ONE)


def test_a_policy_of_probabilities_is_drawn_from_among_the_available():
    learner = taught(Fixed(Averages(), np.array([0.1, 0.3, 0.6])))
    arms, chances = learner.act(np.ones((2000, 1)), ["a", "b"], return_probability=True)
    assert np.mean(arms == "b") == pytest.approx(0.75, abs=0.04)
    np.testing.assert_allclose(chances, np.where(arms == "b", 0.75, 0.25))


def test_a_wrappers_choice_and_a_subclasss_count():
    class Contrary(hj.LinUCB):
        def bounds(self, spec, state, context):
            return hj.Bounds.around(-super().bounds(spec, state, context).estimate, 0.0)

    assert taught(hj.LinUCB(beta=2)).act(ONE).tolist() == ["b"]
    assert taught(Timid(hj.LinUCB(beta=2))).act(ONE).tolist() == ["a"]
    assert taught(Contrary(beta=2)).act(ONE).tolist() == ["c"]


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize(
    "name", ["fixed", *(pytest.param(x, marks=pytest.mark.slow) for x in ("default", "guarded"))]
)
def test_through_the_protocol_linucb_answers_as_its_numpy_agent(name, shared):
    oracle, answers = programs.LINEAR_ORACLES[name], []
    for each in (oracle, Unchanged(oracle)):
        learner = hj.Learner(3, 2, each, shared=shared, seed=0)
        answers += [[programs.play_bandit(learner, (3, 2)[not shared :], seed) for seed in (0, 1)]]
    np.testing.assert_allclose(*answers, atol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("stationary", [False, True])
@pytest.mark.parametrize("name", ["guarded", "default"])
def test_through_the_protocol_ucbvi_has_the_bounds_of_its_numpy_agent(name, stationary):
    oracle, random, found = programs.TABULAR_ORACLES[name], np.random.default_rng(0), []
    states, actions, following = random.integers([3, 2, 3], size=(60, 3)).T
    steps = (states, actions, random.normal(size=60), following, random.random(60) < 0.2)
    for each in (oracle, Unchanged(oracle)):
        learner = hj.TabularLearner(3, 2, 4, each, stationary=stationary, seed=0)
        learner.update(*steps, step=np.arange(60) % 4, offline=True)
        learner.update(*(part[:20] for part in steps), step=np.arange(20) % 4)
        learner.add_states(3)
        found.append([learner.bounds().to_dataarray(), learner.recommend([0, 1, 2], step=3)])
    np.testing.assert_allclose(found[0][0], found[1][0], atol=1e-9)
    np.testing.assert_array_equal(found[0][1], found[1][1])


def test_a_new_arm_starts_from_init():
    learner = taught(TakesTurns(Averages()))
    learner.act(ONE * 3)
    learner.add_arms("d")
    assert learner.state.inner["pulls"].tolist() == [4, 1, 0, 0]
    assert learner.act(ONE * 2).tolist() == ["d", "a"]


def test_rows_that_break_the_oracle_change_nothing():
    class Logarithms(Averages):
        def absorb(self, spec, state, steps):
            return super().absorb(spec, state, steps._replace(reward=jnp.log(steps.reward)))

    learner = taught(Logarithms())
    with pytest.raises(ValueError, match="holds a NaN"):
        learner.update(ONE * 2, ["a", "b"], [1.0, -1.0])
    assert (learner.n_rows, learner.state["pulls"].tolist()) == (5, [4, 1, 0])


def test_scores_that_are_nan_are_refused():
    learner = hj.Learner(2, 1, Averages(width=0.0), seed=0)
    for ask in (learner.act, learner.recommend, learner.bounds):
        with pytest.raises(ValueError, match="NaN"):
            ask(ONE)


@pytest.mark.parametrize(
    "oracle",
    [
        TakesTurns(Averages()),
        MostPulled(),
        pytest.param(Timid(hj.LinUCB()), marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_a_loaded_learner_carries_on_exactly(oracle, tmp_path):
    learner = taught(oracle, seed=4)
    learner.act(ONE)
    learner.save(tmp_path / "saved.zip")
    loaded = hj.Learner.load(tmp_path / "saved.zip", oracle=oracle)
    jax.tree.map(np.testing.assert_array_equal, loaded.state, learner.state)
    assert loaded.act(ONE * 9).tolist() == learner.act(ONE * 9).tolist()


def test_a_tabular_learner_keeps_its_plan_through_a_file(tmp_path):
    oracle = Fixed(hj.UCBVI(beta=1), np.tile([0.25, 0.75], (2, 3, 1)))
    learner = hj.TabularLearner(3, 2, 2, oracle, seed=0)
    learner.act(0, step=0)
    learner.save(tmp_path / "saved.zip")
    loaded = hj.TabularLearner.load(tmp_path / "saved.zip", oracle)
    first, second = (x.act([1] * 40, step=1, return_probability=True) for x in (learner, loaded))
    np.testing.assert_array_equal(first, second)
    assert set(first[1]) == {0.25, 0.75}


def test_the_state_is_stored_by_name_and_not_by_place(tmp_path):
    class Swapped(NamedTuple):
        pulls: jax.Array
        paid: jax.Array

    class Later(Averages):
        def init(self, spec):
            return Swapped(**super().init(spec))

    taught(Averages()).save(tmp_path / "saved.zip")
    with pytest.warns(UserWarning, match="oracle was Averages, now Later"):
        state = hj.Learner.load(tmp_path / "saved.zip", oracle=Later()).state
    assert (state.pulls.tolist(), state.paid.tolist()) == ([4, 1, 0], [6, 1.75, 0])
    with pytest.raises(ValueError, match="does not suit MostPulled"):
        hj.Learner.load(tmp_path / "saved.zip", oracle=MostPulled())


@pytest.mark.parametrize("name", ["Averages", "this", "tests.outside.Averages", "run"])
@pytest.mark.parametrize("custom", [True, False])
def test_loading_builds_no_oracle_but_the_packages_own(name, custom, tmp_path):
    taught(Averages()).save(tmp_path / "saved.zip")
    with zipfile.ZipFile(tmp_path / "saved.zip") as old:
        members = {member: old.read(member) for member in old.namelist()}
    settings = json.loads(members["settings.json"]) | {"custom": custom, "oracle": {"type": name}}
    with zipfile.ZipFile(tmp_path / "changed.zip", "w") as new:
        for member, content in (members | {"settings.json": json.dumps(settings)}).items():
            new.writestr(member, content)
    with pytest.raises(ValueError, match=r"oracle=\.\.\." if custom else "not one of this package"):
        hj.Learner.load(tmp_path / "changed.zip")
    assert "this" not in sys.modules


@pytest.mark.parametrize("offline", [False, True])
def test_a_stationary_learner_tells_its_oracle_the_stages(offline):
    class Stages(hj.Wrapper):
        def init_own(self, spec):
            return jnp.zeros(spec.horizon, int)

        def absorb(self, spec, state, steps):
            return state._replace(own=state.own.at[steps.stage].add(steps.valid))

        update = absorb

    learner = hj.TabularLearner(4, 1, 3, Stages(hj.UCBVI()), seed=0)
    learner.update([0, 1, 3], [0] * 3, [0.0] * 3, [1, 2, 0], offline=offline)
    assert learner.state.own.tolist() == [2, 1, 0]
    learner.update([0, 0], [0, 0], [0.0, 0.0], [1, 1], step=[1, 7], offline=offline)
    assert learner.state.own.tolist() == [2, 2, 1]
