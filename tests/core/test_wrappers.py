import jax
import numpy as np
import pytest

import hybrid_jax as hj
from tests.outside import Averages, TakesTurns, Timid, Unchanged
from tests.released.programs import KNOWN, SHARED

KEY = jax.random.key(0)
LADDER = hj.LinearBandit([np.eye(3)], [0.0, 1.0, 2.0], noise=0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "oracle"), [(SHARED, hj.PosteriorSampling()), (KNOWN, hj.UCBVI(max_bias=0.1))]
)
def test_a_wrapper_that_overrides_nothing_is_its_inner_oracle(env, oracle):
    both = [hj.simulate(env, each, KEY, n_offline=50) for each in (oracle, Unchanged(oracle))]
    jax.tree.map(np.testing.assert_array_equal, *both)


def test_one_method_is_enough():
    # The log shows arm 1 alone, so pessimism keeps to it, and loses 1 each time.
    trial = hj.simulate(LADDER, Timid(Averages()), KEY, n_online=9, behavior=[0, 1, 0], n_offline=4)
    assert trial.regret[-1] == 9
    assert trial.state["pulls"].tolist() == [0, 13, 0]


def test_a_wrapper_carries_its_own_state_beside_the_inner_one():
    trial = hj.simulate(LADDER, Unchanged(TakesTurns(Averages())), KEY, n_online=7)
    assert trial.regret.tolist() == [2, 3, 3, 5, 6, 6, 8]
    assert (trial.state.own, trial.gap) == (7, 0)
    assert trial.state.inner["pulls"].tolist() == [3, 2, 2]


def test_a_wrapper_fits_what_its_inner_oracle_fits():
    with pytest.raises(TypeError, match=r"Timid\(inner=LinUCB\(\)\) does not fit"):
        hj.run(KNOWN, Timid(hj.LinUCB()))
    with pytest.raises(TypeError, match=r"inner must be an Oracle, not the class LinUCB"):
        Timid(hj.LinUCB)


def test_a_state_of_two_parts_says_where_the_inner_one_is():
    with pytest.raises(AttributeError, match=r"state\.inner"):
        _ = TakesTurns(hj.LinUCB()).init(hj.LinearSpec(2, 1)).pooled
