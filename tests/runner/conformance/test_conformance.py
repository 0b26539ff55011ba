import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import hybrid_jax as hj
from tests.runner.conformance.toys import FLAWS, Quiz, Tally, switches

QUIZ, TALLY = Quiz(switches()), Tally(switches())
COUNTER = itertools.count()


@pytest.mark.parametrize(
    ("env", "oracle"),
    [
        (hj.LinearBandit.random(3, 4, 2), hj.LinUCB(beta=1.0)),
        (hj.TabularMDP.random(2, 3, 2), None),
        (hj.DisjointBandit.random(3, 4, 2), hj.PosteriorSampling()),
        (hj.FreshLinearBandit([1.0, 0.0], 3), hj.LinUCB(max_bias=0.1)),
        (hj.HardInstance(0.1), hj.LinUCB(beta=1.0)),
        (hj.MountainCar(random_start=True), hj.UCBVI(beta=0.2)),
        (hj.TabularMDP.from_gymnasium("CliffWalking-v1", 20, noise=1.0), hj.PosteriorSampling()),
    ],
    ids=lambda part: type(part).__name__,
)
@pytest.mark.slow
def test_built_ins_conform(env, oracle):
    hj.check_conformance(env, oracle)


def test_a_users_pair_conforms():
    hj.check_conformance(QUIZ, TALLY)


WRONG_VALUES = {
    "noisy regret": "Quiz.play gives a regret of -.* not from noisy ones",
    "doubled gap": "Quiz.gap gives 6 for a policy whose regret in play averages 3",
    "nan gap": "Quiz.gap gives a gap that is not finite",
    "deaf": "Quiz.follow takes actions of probability 0",
    "large reward": "Quiz.follow gives rewards .* outside the spec's reward_range",
    "far state": "Quiz.follow must keep states below 4",
    "jump": "Quiz.play gives a next_observation that is not the next step's",
    "stages from 1": "Quiz.follow must number its stages",
    "goes on": "Quiz.follow goes on after a step that terminated",
    "hole": "Quiz.follow must mark .* valid",
    "absorbs padding": r"Tally.absorb lets padding change state\['seen'\]",
    "updates padding": r"Tally.update lets padding change state\['seen'\]",
    "far action": "Tally.explore picks an action that does not exist",
    "nan state": r"Tally.absorb leaves a NaN in state\['seen'\]",
    "fault": "Tally.absorb leads to a fault: out of room",
}


@pytest.mark.parametrize("flaw", FLAWS)
def test_a_wrong_value_is_found(flaw):
    with pytest.raises(ValueError, match=WRONG_VALUES[flaw]):
        hj.check_conformance(Quiz(switches(flaw)), Tally(switches(flaw)))


def broken(kind, **methods):
    return type("Broken", (kind,), methods)(switches())


def without_stages(self, *arguments):
    return Quiz.follow(self, *arguments)._replace(stage=None)


def by_callback(self, spec, state):
    return jax.pure_callback(lambda state: state, state, state)


@pytest.mark.parametrize(
    ("name", "method", "advice"),
    [
        ("spec", lambda self: None, "must be a property"),
        ("draw", lambda self, key, n: np.random.default_rng().random((n, 3)), "is not pure"),
        ("draw", lambda self, key, n: jnp.zeros((2, n)), "must give .* the first axis"),
        ("follow", without_stages, r"must give stage as integers of shape \[3\]"),
        ("play", lambda self, *given: Quiz.play(self, *given)[0], "must give a pair"),
        ("gap", lambda self, policy: 0.0 if policy[0, 0] else 1.0, "fails under jit.*jnp.where"),
        ("gap", lambda self, policy: jnp.zeros(1), r"must give the gap as floats of shape \[\]"),
    ],
)
def test_a_badly_formed_environment_is_found(name, method, advice):
    with pytest.raises(ValueError, match=f"Broken.{name} {advice}"):
        hj.check_conformance(broken(Quiz, **{name: method}), TALLY)


@pytest.mark.parametrize(
    ("name", "method", "advice"),
    [
        ("init", lambda self, spec: {"seen": jnp.full(2, next(COUNTER))}, "is not pure"),
        ("absorb", lambda self, spec, state, steps: None, "must give .* structure of init's"),
        ("absorb", lambda self, spec, state, steps: {"seen": steps.reward}, r"turns .* float32\[9"),
        ("refresh", lambda self, spec, state: {"seen": state["seen"] > 0}, "turns .* into bool"),
        ("refresh", by_callback, "fails under vmap"),
        ("faults", lambda self, spec, state: {"no": state["seen"] > 0}, "must give each flag"),
        ("policy", lambda self, spec, state, rule: jnp.zeros(4, int), r"must give a table"),
        ("policy", lambda self, spec, state, rule: lambda state: 0, "must give a table"),
    ],
)
def test_a_badly_formed_oracle_is_found(name, method, advice):
    with pytest.raises(ValueError, match=f"Broken.{name} {advice}"):
        hj.check_conformance(QUIZ, broken(Tally, **{name: method}))


def test_a_bandits_policy_must_be_a_function():
    oracle = type("Broken", (hj.LinUCB,), {"policy": lambda *_: jnp.int32(0)})(beta=1.0)
    with pytest.raises(ValueError, match=r"Broken\.policy must give a function"):
        hj.check_conformance(hj.LinearBandit.random(3, 4, 2), oracle)


def test_fields_must_be_static_or_traced_as_they_need():
    class Sized(Quiz):
        n_states: int

        @property
        def spec(self):
            return hj.TabularSpec(self.n_states, 2, 3)

    class Listed(Tally):
        sizes: list = hj.static()

    with pytest.raises(ValueError, match=r"Sized\.spec .* hj\.static"):
        hj.check_conformance(Sized(switches(), 4), TALLY)
    with pytest.raises(ValueError, match=r"Tally\.flaws .* hj\.static"):
        hj.check_conformance(QUIZ, Tally("none"))
    with pytest.raises(ValueError, match=r"Listed\.sizes .* hashable"):
        hj.check_conformance(QUIZ, Listed(switches(), [1]))


def test_a_state_that_changes_type_only_in_float64_is_found_there():
    def refresh(self, spec, state):
        return {"seen": state["seen"].astype("float32")}

    with pytest.raises(ValueError, match=r"from float64\[2\] into float32\[2\]"):
        hj.check_conformance(QUIZ, broken(Tally, refresh=refresh), dtype="float64")
