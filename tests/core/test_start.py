"""`start` runs once, after the whole log and before any gap, with a key for each trial."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import hybrid_jax as hj
from tests.outside import Unchanged
from tests.runner.counting import Echo, Idle


class Starter(hj.Oracle):
    def init(self, spec):
        return {"rows": 0.0, "starts": 0.0, "rows at start": -1.0, "drawn": 0.0}

    def absorb(self, spec, state, steps):
        return state | {"rows": state["rows"] + steps.valid.sum()}

    def start(self, spec, state, key):
        more = {"starts": state["starts"] + 1, "rows at start": state["rows"]}
        return state | more | {"drawn": jax.random.uniform(key, dtype=state["drawn"].dtype)}

    def policy(self, spec, state, rule):
        return state["rows at start"]


METRICS = {name: lambda env, oracle, state, x=name: state[x] for name in ("starts", "drawn")}


@pytest.mark.parametrize("n_online", [0, 1500])
def test_in_a_run(n_online):
    oracles, sizes = [Starter(), Unchanged(Starter())], [0, 2500]
    result = hj.run(
        Echo(), oracles, behavior=Idle(), n_offline=sizes, n_online=n_online, metrics=METRICS
    )
    assert (result["gap"] == result["n_offline"]).all()
    assert (result["starts"] == 1).all()
    drawn = result["drawn"].isel(episode=0, behavior=0).values
    assert (drawn == drawn[0, 0]).all()
    assert len(np.unique(drawn)) == result.sizes["trial"]
    key = jax.random.fold_in(jax.random.key(0), 3)
    assert hj.simulate(Echo(), Starter(), key, n_online=1).state["drawn"] == drawn[0, 0, 3]


def test_in_a_learner(tmp_path):
    log = hj.BanditLog.from_arrays(None, ["a", "b"] * 300, jnp.zeros(600))
    learner = hj.Learner.from_log(log, Unchanged(Starter()))
    learner.update(hj.BanditLog.from_arrays(None, ["a", "b"] * 300, jnp.ones(600)))
    learner.save(tmp_path / "saved")
    loaded = hj.Learner.load(tmp_path / "saved", learner.oracle)
    for each, rows in [(learner, 600), (loaded, 600), (hj.Learner(2, 1, Starter()), 0)]:
        assert (each.state["starts"], each.state["rows at start"]) == (1, rows)
