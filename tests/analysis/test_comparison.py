import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import hybrid_jax as hj
from hybrid_jax.maths.estimates import holm
from tests.paper.made_up import sweep

NAMES = ["ours", "a", "b", "c"]


def study(values, names=NAMES, **coords):
    """From final regrets over [env, oracle, trial]."""
    dims = ("env", "oracle", "trial")[-np.ndim(values) :]
    regret = xr.DataArray(values, dims=dims, coords={"oracle": names} | coords)
    return xr.Dataset({"regret": regret * xr.DataArray([0, 1], coords={"episode": [0, 9]})})


@pytest.mark.parametrize("shape", [(4, 7), (5, 4, 3)])
def test_rows_are_students_paired_tests_on_trials_or_on_instances(shape):
    values = np.random.default_rng(0).normal(size=shape) + np.arange(4)[:, None] / 2
    table = hj.compare(study(values), against="a", confidence=0.9)
    assert isinstance(table, pd.DataFrame)
    assert list(table) == ["oracle", "difference", "lower", "upper", "p_adjusted"]
    assert list(table["oracle"]) == ["ours", "b", "c"]
    units = values.mean(axis=2) if len(shape) == 3 else values.T
    test = stats.ttest_rel(units[:, [0, 2, 3]], units[:, [1]])
    np.testing.assert_allclose(table[["lower", "upper"]].T, test.confidence_interval(0.9))
    np.testing.assert_allclose(table["p_adjusted"], holm(test.pvalue))


@given(st.lists(st.floats(0, 1), min_size=1, max_size=8), st.floats(0.001, 0.999))
def test_holm_rejects_what_the_step_down_procedure_does(p_values, level):
    rejected = 0
    while (
        rejected < len(p_values)
        and sorted(p_values)[rejected] * (len(p_values) - rejected) <= level
    ):
        rejected += 1
    assert (holm(np.array(p_values)) <= level).sum() == rejected


@pytest.mark.slow
def test_false_alarms_come_at_the_stated_rate_when_instances_differ():
    """No oracle is better on average, but each suits some instances. Taking the trials as the
    units would raise an alarm in most of these studies."""
    random, alarms, misses, naive = np.random.default_rng(0), [], [], []
    for _ in range(600):
        values = random.normal(size=(12, 4, 1)) + 0.3 * random.normal(size=(12, 4, 10))
        table = hj.compare(study(values))
        alarms.append((table["p_adjusted"] < 0.05).any())
        misses += list((table["lower"] > 0) | (table["upper"] < 0))
        naive.append(stats.ttest_rel(values[:, 0], values[:, 1], axis=None).pvalue < 0.05)
    assert 0.02 < np.mean(alarms) < 0.07
    assert 0.03 < np.mean(misses) < 0.07
    assert np.mean(naive) > 0.4


@pytest.mark.slow
def test_false_alarms_in_real_runs_of_equally_good_oracles():
    """Each oracle sticks to one arm, and the instances favour no arm."""

    class Stubborn(hj.Wrapper):
        arm: int = 0

        def explore(self, spec, state, rule, key):
            return (lambda features: self.arm), state

    envs = [hj.LinearBandit.random(3, 4, 2, seed=seed) for seed in range(2000)]
    oracles = hj.grid(Stubborn(hj.Uniform()), arm=range(4))
    result = hj.run(envs, oracles, n_online=20, trials=2, checkpoints=[20])
    tables = [hj.compare(result.isel(env=slice(i, i + 10))) for i in range(0, 2000, 10)]
    assert 0.005 <= np.mean([(table["p_adjusted"] < 0.05).any() for table in tables]) <= 0.09


def test_each_log_has_its_rows_and_no_log_has_one():
    table = hj.compare(sweep(oracles="AB"), "gap")
    rows = table[["oracle", "behavior", "n_offline"]].to_numpy().tolist()
    assert rows == [["B", "no log", 0], ["B", "p", 50], ["B", "q", 50]]
    assert list(hj.compare(sweep(oracles="AB", behaviors="p")))[:2] == ["oracle", "n_offline"]


def test_equal_oracles_are_no_finding():
    table = hj.compare(study(np.tile([1.0, 2, 4], (4, 1))))
    assert table.iloc[:, 1:].to_numpy().tolist() == [[0, 0, 0, 1]] * 3


def test_names_are_escaped(tmp_path):
    names = ["ours", r"a_b & 50% $x^2$ \input{y}", "[ε]-greedy|<b>*", "1e5"]
    table = hj.compare(study(np.arange(8.0).reshape(4, 2) ** 2, names))
    latex = table.to_latex()
    assert r"a\_b \& 50\% \$x\textasciicircum{}2\$ \textbackslash{}input\{y\} & $6$ &" in latex
    assert r"{[}$\epsilon${]}-greedy\textbar{}\textless{}b\textgreater{}{*} & $20$" in latex
    assert latex.isascii()
    assert r"p\_adjusted" in latex
    table.set_index("oracle").to_markdown(tmp_path / "table.md")
    rows = (tmp_path / "table.md").read_text("utf-8").splitlines()
    assert rows == table.to_markdown().splitlines()
    assert rows[3].startswith(r"| \[ε\]-greedy\|&lt;b&gt;\* ")
    assert rows[4].startswith("| 1e5 ")


def test_the_best_setting_is_chosen_on_some_trials_and_reported_on_the_others():
    grid = {"method": ("oracle", ["x", "x", "x", "y"]), "beta": ("oracle", [1, 2, 3, np.nan])}
    values = np.array([[[5, 5, 0, 0], [1, 9, 7, 8], [3, 3, 4, 4], [9, 9, 6, 6]]] * 2)
    result = study(values, **grid).assign_coords(trial=range(4))
    best = hj.best_setting(result)
    assert best["regret"].dims == result["regret"].dims
    assert best["oracle"].values.tolist() == ["x", "y"]
    assert best["chosen"].values.tolist() == ["b", "c"]
    assert best["beta"][0] == 3
    assert best["regret"].sel(episode=9, env=0).values.tolist() == [[4, 4], [6, 6]]
    assert hj.best_setting(result, trials=1)["beta"][0] == 2
    assert hj.best_setting(result, trials=3, maximise=True)["beta"][0] == 2
    assert hj.compare(best)["difference"].item() == 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: hj.compare(study(np.ones((4, 2))), against="our"), "Did you mean 'ours'"),
        (lambda: hj.compare(study(np.ones((4, 1)))), "two trials"),
        (lambda: hj.compare(sweep()), "two oracles"),
        (lambda: hj.compare(sweep(), "regrets"), "Did you mean 'regret'"),
        (lambda: hj.compare(sweep(), episode=11), "not a checkpoint"),
        (lambda: hj.compare(study(np.full((4, 2), np.nan))), "missing values"),
        (lambda: hj.compare("result.nc"), "the Dataset from run"),
        (lambda: hj.best_setting(sweep(trials=1)), "two trials"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_without_a_grid_only_settings_of_one_oracle_compete():
    names = ["LinUCB(beta=1)", "LinUCB(beta=2)", "ours", "uniform"]
    best = hj.best_setting(study(np.array([[2, 0], [1, 5], [0, 0], [9, 9]]), names))
    assert best["chosen"].values.tolist() == names[1:]
    with pytest.raises(ValueError, match="already"):
        hj.best_setting(best)


def test_a_reshaped_table_still_escapes():
    table = hj.compare(sweep(oracles=["a", "b_c"], behaviors="p"))
    latex = table.pivot(index="oracle", columns="n_offline", values="difference").to_latex()
    assert r"b\_c & $" in latex
    assert r"n\_offline" in latex
    assert "b_c" in table.to_latex(escape=False)
