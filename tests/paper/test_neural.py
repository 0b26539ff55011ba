import numpy as np
import pandas as pd
import pytest
import xarray as xr

import hybrid_jax as hj
from hybrid_jax.paper.neural import judge_neural


def made_up(value, reward):
    """Each variable is over (behavior, n_offline), with a little noise in each trial."""
    noise = np.random.default_rng(0).normal(0, 0.01, (1, 3, 4, 6, 1))
    dims = ("oracle", "behavior", "n_offline", "trial", "episode")
    tables = {"value": value, "reward": reward}
    return xr.Dataset(
        {name: (dims, np.array(x)[None, :, :, None, None] + noise) for name, x in tables.items()},
        {"n_offline": [0, 2, 10, 50], "epsilon": ("behavior", [0, 0.3, 1])},
    )


def test_verdicts_take_more_to_be_better():
    value = [[0, 1, 2, 9], [0, 1, 2, 3], [0, 0, 0, 0]]
    reward = [[0, 0, 0, -5], [0, 3, 2, -1], [0, 0, 0, 4]]
    verdicts = judge_neural(made_up(value, reward))
    assert [x.outcome for x in verdicts] == ["holds"] * 2 + ["contradicted"] * 2 + ["holds"]
    assert verdicts[0].comparison == "[epsilon=0.3] - [no log]"
    assert verdicts[0].estimate.mean == pytest.approx(3, abs=0.02)
    assert verdicts[-1].comparison == "reward [epsilon=1] - [epsilon=0]"
    assert judge_neural(made_up(value, value))[-1].outcome == "contradicted"


@pytest.mark.slow
def test_a_quick_run_writes_its_files(tmp_path):
    result = hj.reproduce("neural", quick=True, trials=2, out=tmp_path)
    assert "beyond the paper" in result.attrs["verdicts"]
    summary = pd.read_csv(tmp_path / "neural.csv").query("metric == 'steps' and episode == 5")
    wanted = result["steps"].sel(episode=5).mean("trial").values.ravel()
    np.testing.assert_allclose(summary["mean"], wanted)
    assert len(hj.plot(xr.load_dataset(tmp_path / "neural.nc")).axes) == 4
