"""Mistakes that run without a word, each in a user's component."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import hybrid_jax as hj
from tests.outside import Averages, Fixed, MostPulled, TakesTurns
from tests.runner.conformance.toys import Quiz, Tally, switches

BANDIT, QUIZ = hj.LinearBandit.random(3, 4, 2), Quiz(switches())
slow = pytest.mark.slow


def fault(message, *components, **options):
    with pytest.raises(ValueError, match=message):
        hj.check_conformance(*components, **options)


@slow
@pytest.mark.parametrize(
    ("env", "oracle"),
    [
        (BANDIT, Averages()),
        (BANDIT, MostPulled()),
        (BANDIT, TakesTurns(hj.LinUCB())),
        (BANDIT, Fixed(Averages(), np.full(4, 0.25))),
        (QUIZ, Fixed(hj.UCBVI(), np.tile([0.75, 0.25], (3, 4, 1)))),
    ],
    ids=str,
)
def test_sound_oracles_pass(env, oracle):
    hj.check_conformance(env, oracle)


def test_a_check_that_swallows_a_tracer():
    class Warm(hj.Boltzmann):
        def __post_init__(self):
            self._set(k=jnp.asarray(self.k).item())

    assert jax.grad(lambda k: 1.0 * Warm(k).k)(1.0) == 0
    fault("Warm.__post_init__ turns a traced k into a plain number", BANDIT, behavior=Warm(1.0))


def test_a_constructor_that_refuses_a_tracer_is_a_warning_since_run_still_works():
    class Plain(Tally):
        width: float = 1.0

        def __post_init__(self):
            self._set(width=np.array(self.width))

    with pytest.warns(UserWarning, match="Plain cannot be built under jit, vmap or grad") as caught:
        hj.check_conformance(QUIZ, Plain(switches()))
    assert caught[0].filename == __file__


def test_a_setting_that_a_copy_ignores():
    class Squared(Averages):
        square: float = None

        def __post_init__(self):
            self._set(square=self.width**2 if self.square is None else self.square)

    fault(r"Squared\.square is worked out from width.*hj\.derived", BANDIT, Squared())


@pytest.mark.slow
def test_padding_that_a_bandits_update_learns():
    class Hasty(Averages):
        def update(self, spec, state, trajectory):
            return self.absorb(spec, state, trajectory._replace(valid=jnp.ones(1, bool)))

    fault(r"Hasty\.update lets padding change state\['paid'\]", BANDIT, Hasty())


@pytest.mark.parametrize(
    ("at", "message"),
    [
        (lambda self, episode: self if episode < 5 else None, "fails under jit.*jnp.where"),
        (lambda self, episode: None, "must give an Environment"),
        (
            lambda self, episode: hj.LinearBandit.random(3, 5, 2),
            "must give an environment of the same",
        ),
    ],
)
def test_an_environment_that_changes_badly(at, message):
    fault(
        f"Changing.at {message}", type("Changing", (hj.LinearBandit,), {"at": at}).random(3, 4, 2)
    )


@slow
def test_an_environment_that_goes_wrong_later():
    class Growing(hj.LinearBandit):
        def at(self, episode):
            return self.replace(theta=self.theta * jnp.exp(episode / 100))

    fault("gives a reward that is not finite", Growing.random(3, 4, 2), Averages())


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (np.full((3, 4, 3), 1 / 3), r"probabilities as floats of shape \[3, 4, 2\]"),
        (np.full((3, 4, 2), 0.4), "do not sum to 1"),
    ],
)
def test_a_table_that_is_no_policy(table, message):
    fault(rf"Fixed\.\w+ .*{message}", QUIZ, Fixed(Tally(switches()), table))


def test_bounds_of_another_shape():
    class Pooled(Averages):
        def bounds(self, spec, state, context):
            return hj.Bounds(state["paid"].sum(), state["paid"], state["paid"])

    fault(r"Pooled\.bounds must give estimate as floats of shape \[4\]", BANDIT, Pooled())


def looped(scores):
    return jax.lax.fori_loop(0, 2, lambda _, arm: scores.argmax(), jnp.int32(0))


@pytest.mark.parametrize(
    "choose",
    [
        jnp.argmax,
        pytest.param(lambda scores: jnp.argmin(-scores), marks=slow),
        pytest.param(lambda scores: jnp.argsort(scores)[-1], marks=slow),
        pytest.param(lambda scores: jax.lax.top_k(scores, 1)[1][0], marks=slow),
        pytest.param(lambda scores: (scores == scores.max()).argmax(), marks=slow),
        pytest.param(looped, marks=slow),
    ],
)
def test_scores_that_are_nan(choose):
    class Divides(MostPulled):
        def policy(self, spec, state, rule):
            return lambda features: choose(features[0] * state / state)

    fault(r"Divides\.policy chooses by scores that are NaN, with no data", BANDIT, Divides())


@slow
def test_a_nan_that_is_masked_out_is_no_fault():
    class Guarded(MostPulled):
        def policy(self, spec, state, rule):
            return lambda features: jnp.where(state > 0, features[0] * state / state, 9).argmax()

    hj.check_conformance(BANDIT, Guarded())
    fault(r"Averages\.bounds gives scores that are NaN", BANDIT, Averages(width=0.0))


@slow
def test_bounds_that_are_swapped():
    class Swapped(Averages):
        def bounds(self, spec, state, context):
            estimate, lower, upper, _ = super().bounds(spec, state, context)
            return hj.Bounds(estimate, upper, lower)

    fault("Swapped.bounds has lower above upper", BANDIT, Swapped())
