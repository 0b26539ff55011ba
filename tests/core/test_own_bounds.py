"""What the simulator makes of a user's bounds and probabilities, sound or not."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import hybrid_jax as hj
from tests.outside import Averages, Fixed

BANDIT, KEY = hj.LinearBandit.random(3, 4, 2), jax.random.key(0)


def test_a_subclass_of_ucbvi_plays_by_its_own_bounds():
    class Second(hj.UCBVI):
        def bounds(self, spec, state, context):
            return hj.Bounds.around(jnp.array([[[0.0, 1.0]]]), 0.0)

    env = hj.TabularMDP(np.ones((1, 1, 2, 1)), [[[1.0, 0.0]]])
    trial = hj.simulate(env, Second(), KEY, n_online=3)
    assert (trial.regret[-1], trial.gap) == (3, 1)


@pytest.mark.parametrize("wrong", [tuple, lambda bounds: hj.Bounds(*(x[:, None] for x in bounds))])
def test_bounds_of_another_form_are_named(wrong):
    class Odd(Averages):
        def bounds(self, spec, state, context):
            return wrong(super().bounds(spec, state, context))

    message = r"Odd\.bounds must give an hj\.Bounds with the 4 actions along its last axis"
    with pytest.raises(TypeError, match=message):
        hj.simulate(BANDIT, Odd(), KEY)
    with pytest.raises(TypeError, match=message):
        hj.Learner(4, 2, Odd(), seed=0).act([1.0, 1.0])
    with pytest.raises(ValueError, match=r"^Odd\.bounds"):
        hj.check_conformance(BANDIT, Odd())


def test_an_error_in_tracing_points_to_the_conformance_check():
    class Growing(Averages):
        def absorb(self, spec, state, steps):
            return {name: jnp.append(part, 0) for name, part in state.items()}

    with pytest.raises(TypeError, match="check_conformance"):
        hj.run(BANDIT, Growing())


@pytest.mark.slow
@pytest.mark.parametrize("scores", [[1.0, 2.0, 3.0, 4.0], [-1.0, 1.0, 0.5, 0.5]])
def test_scores_are_not_taken_for_probabilities(scores):
    oracle = Fixed(Averages(), np.array(scores))
    for n_online in (0, 2):
        with pytest.raises(hj.NumericalError, match="probabilities that do not sum to 1"):
            hj.simulate(BANDIT, oracle, KEY, n_online=n_online)
    assert BANDIT.spec.sample_policy(lambda _: oracle.table, KEY)(None) == 4
    with pytest.raises(ValueError, match="do not sum to 1"):
        hj.Learner(4, 2, oracle, seed=0).act([1.0, 1.0])
