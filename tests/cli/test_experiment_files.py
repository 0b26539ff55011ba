import inspect
import math
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib import format as npy

import hybrid_jax as hj
from hybrid_jax.cli.toml_file import TYPES, read_experiment
from hybrid_jax.core.records import describe
from hybrid_jax.runner.settings import check_settings
from tests.runner.jobs import ROOT, TINY_FILE

PAPER = '[env]\ntype = "LinearBandit.paper"\n'
FRESH = '[env]\ntype = "FreshLinearBandit"\nn_arms = 2\n'


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "my.toml").write_bytes(text.encode(encoding))
        return read_experiment(tmp_path / "my.toml")[1]

    return read


@pytest.mark.parametrize("file", sorted(ROOT.glob("experiments/*.toml")), ids=lambda f: f.name)
def test_the_examples_are_valid_calls(file):
    call = inspect.signature(hj.run).bind(**read_experiment(file)[1])
    call.apply_defaults()
    del call.arguments["resume"], call.arguments["progress"]
    assert math.prod(check_settings(**call.arguments).shape[:3]) > 1


def test_every_public_component_has_a_type():
    # These are for subclassing, and Sampled takes a function: no file can hold any of them.
    bases = (hj.Environment, hj.StepEnvironment, hj.Oracle, hj.Behavior, hj.Wrapper, hj.Sampled)
    classes = {name: kind for name in hj.__all__ if inspect.isclass(kind := getattr(hj, name))}
    built_in = {name for name, k in classes.items() if issubclass(k, bases) and k not in bases}
    assert len(built_in) >= 12
    assert built_in <= {name for names in TYPES.values() for name in names}


@pytest.mark.parametrize(
    ("table", "build"),
    [
        ('"tabularmdp.PAPER"', hj.TabularMDP.paper),
        ('"HardInstance", radius = 0.5', lambda: hj.HardInstance(0.5)),
        ('"MountainCar", random_start = true', lambda: hj.MountainCar(random_start=True)),
        (
            '"DisjointBandit.random", n_contexts = 4, n_arms = 3, n_features = 2, seed = 7',
            lambda: hj.DisjointBandit.random(4, 3, 2, seed=7),
        ),
        (
            '"TabularMDP.random", horizon = 2, n_states = 2, n_actions = 3, start = [1, 0]',
            lambda: hj.TabularMDP.random(2, 2, 3, start=[1, 0]),
        ),
    ],
)
def test_a_table_is_a_call(read, table, build):
    arguments = read(f"env = {{ type = {table} }}\nlog_env = {{ type = {table} }}")
    assert describe(arguments) == describe({"env": build(), "log_env": build()})


def test_lists_sweep_but_for_those_that_are_one_value(read):
    oracles = read(
        f'{PAPER}[[oracle]]\ntype = "LinUCB"\nbeta = [1, 2]\nridge = [3, 4]\nclip = [0, 1]\n'
        '[[oracle]]\ntype = "PosteriorSampling"'
    )["oracle"]
    expected = [hj.LinUCB(beta, ridge=ridge, clip=(0, 1)) for beta in (1, 2) for ridge in (3, 4)]
    assert describe(oracles) == describe([*expected, hj.PosteriorSampling()])


def test_arrays_logs_and_resume_are_found_beside_the_file(read, tmp_path):
    np.savez_compressed(tmp_path / "env.npz", contexts=np.eye(2), other=[[1, 2], [3, 4]])
    np.save(tmp_path / "rho.npy", [0.25, 0.75])
    (tmp_path / "my.csv").write_text("arm,x,click\n0,0.5,1\n1,1.5,0\n1,2.5,1\n")
    arguments = read("""
        resume = "saved"
        env = { type = "DisjointBandit", contexts = "env.npz", arm_parameters = "env.npz:other" }
        behavior = [
          { type = "ProbabilityTable", table = "rho.npy" },
          { type = "read_log", source = "my.csv", action = "arm", reward = "click", context = "x" },
        ]""")
    assert arguments["resume"] == tmp_path / "saved"
    assert arguments["env"].means.tolist() == [[1, 3], [2, 4]]
    table, log = arguments["behavior"]
    assert (table.table.tolist(), len(log)) == ([0.25, 0.75], 3)


def test_movielens_is_a_disjoint_bandit_on_the_factors(read, tmp_path, monkeypatch):
    calls, factors = [], hj.DisjointBandit.random(3, 2, 3)
    monkeypatch.setattr(hj, "movielens_factors", lambda *a, **k: calls.append((a, k)) or factors)
    env = read('env = { type = "MovieLens", ratings = "u.data", n_arms = 2 }')["env"]
    assert calls == [((tmp_path / "u.data",), {"n_arms": 2, "seed": 0})]
    assert describe(env) == describe(factors)


def test_a_file_saved_on_windows_reads_the_same(read):
    text = TINY_FILE.read_text()
    assert describe(read(text.replace("\n", " \r\n"), "utf-8-sig")) == describe(read(text))
    with pytest.raises(ValueError, match="save it as UTF-8"):
        read(text, "utf-16")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "it needs 'env'"),
        (f"trails = 3\n{PAPER}", "unknown key 'trails'. Did you mean 'trials'?"),
        (f"N_Online = 3\n{PAPER}", "Did you mean 'n_online'?"),
        (f"{PAPER}[behaviour]", "Did you mean 'behavior'?"),
        (f"{PAPER}trials = 3", "[env]: 'trials' is a setting of the run: move it above"),
        (
            f'{PAPER}[[oracle]]\ntype = "LinUCB"\nbetta = 1',
            "number 1: unknown key 'betta'. Did you",
        ),
        (f'{PAPER}[oracle]\ntype = "linucv"', "unknown type 'linucv'. Did you mean 'LinUCB'?"),
        (f'{PAPER}[oracle]\ntyp = "LinUCB"', "[oracle]: unknown key 'typ'. Did you mean 'type'?"),
        (f"{PAPER}[oracle]\nbeta = 1", "[oracle]: it must be a table with a type"),
        (f'{PAPER}[oracle]\ntype = "LinUCB"\nbeta = -1', "[oracle]: beta must be at least 0"),
        (f'{PAPER}[behavior]\ntype = "Boltzmann"', "[behavior]: it needs 'k'"),
        (f'{PAPER}[behavior]\ntype = "Boltzmann"\nk = []', "between 1 and 10,000 settings"),
        (f"resume = true\n{PAPER}", "resume must be a path in quotes"),
        ("seed =\u00a03", r"(at line 1, column 7): 'seed =\xa03'"),
        ('env = { type = "TabularMDP.from_gymnasium", env = "this:X" }', "one of Gymnasium's own"),
        (f'{FRESH}theta = "1, 2"', "theta must be a list of numbers"),
        (f'{FRESH}theta = "none.npy"', "none.npy: No such file"),
        (f'{FRESH}theta = "named.npz"', "one of 'thetas', not 'theta'"),
        (f'{FRESH}theta = "cut.npz"', "cut.npz: File is not a zip file"),
        (f'{FRESH}theta = "pickled.npy"', "Pickles are never loaded"),
        (f'{FRESH}theta = "huge.npy"', "at most 300,000,000"),
    ],
)
def test_a_mistake_is_named_with_its_place(read, tmp_path, text, message):
    np.savez(tmp_path / "named.npz", thetas=[1.0])
    (tmp_path / "cut.npz").write_bytes((tmp_path / "named.npz").read_bytes()[:100])
    np.save(tmp_path / "pickled.npy", np.array([{}]))
    with (tmp_path / "huge.npy").open("wb") as huge:
        npy.write_array_header_1_0(
            huge, {"descr": "<f8", "fortran_order": False, "shape": (10**12,)}
        )
    with pytest.raises(ValueError, match=rf"my\.toml: .*{re.escape(message)}"):
        read(text)


@given(
    start=st.integers(0, 260), length=st.integers(0, 8), typed=st.text('[]{}=",.-0e\n', max_size=3)
)
def test_any_typing_mistake_is_read_or_refused_by_name(tmp_path_factory, start, length, typed):
    file, text = tmp_path_factory.getbasetemp() / "typed.toml", TINY_FILE.read_text()
    file.write_text(text[:start] + typed + text[start + length :])
    try:
        outcome = type(read_experiment(file)[1]["env"]).__name__
    except ValueError as error:
        outcome = str(error).split(": ")[0]
    assert outcome in ("LinearBandit", str(file))


def test_a_study_has_names_grids_wrappers_and_instances(read):
    arguments = read((ROOT / "experiments" / "baselines.toml").read_text("utf-8"))
    assert len({env.features.tobytes() for env in arguments["env"]}) == 10
    assert {name: repr(oracle) for name, oracle in arguments["oracle"].items()} == {
        "LinUCB": "[LinUCB(beta=0.5), LinUCB(beta=1), LinUCB(beta=2)]",
        "ε-greedy": "EpsilonGreedy(inner=LinUCB(beta=0))",
        "greedy": "HybridQ()",
        "uniform": "Uniform()",
    }
    text = 'env = [{ name = "a", type = "HardInstance", radius = 0.5 }, { type = "MountainCar" }]'
    assert list(read(text)["env"]) == ["a", "MountainCar"]
