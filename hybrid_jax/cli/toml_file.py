"""Reads a TOML file into the arguments of `run`.

A file is a call written down. Its top-level keys are the arguments of `run`. In a table, `type`
names a constructor and the other keys are its arguments, so the file needs no schema of its own.
"""

import difflib
import inspect
import itertools
import operator
import re
import tomllib
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import hybrid_jax as hj
from hybrid_jax.cli.npy_files import load_array
from hybrid_jax.core.components import numbered
from hybrid_jax.support import checks

MAX_BYTES = 20_000_000
MAX_SWEEP = 10_000

ENVIRONMENTS = (
    *("LinearBandit", "LinearBandit.random", "LinearBandit.paper", "FreshLinearBandit"),
    *("DisjointBandit", "DisjointBandit.random", "MovieLens"),
    *("LogisticBandit", "LogisticBandit.random", "LabelledBandit"),
    *("TabularMDP", "TabularMDP.random", "TabularMDP.paper", "TabularMDP.from_gymnasium"),
    *("LinearMDP", "LinearMDP.random", "MountainCar", "HardInstance"),
    *("ClassicControl", "CombinationLock"),
)
ORACLES = (
    *("LinUCB", "UCBVI", "LSVIUCB", "PosteriorSampling", "KernelUCB", "LogisticUCB", "QLearning"),
    *("Uniform", "EpsilonGreedy", "ExploreThenCommit", "OfflineOnly", "HybridQ"),
    *("Batched", "Delayed", "EnsembleQ", "BehaviorCloning"),
)
TYPES = {
    "env": ENVIRONMENTS,
    "log_env": ENVIRONMENTS,
    "oracle": ORACLES,
    "behavior": ("Boltzmann", "ProbabilityTable", "PoolMixture", "Demonstrator", "read_log"),
}
SETTINGS = tuple(
    name for name in inspect.signature(hj.run).parameters if name not in ("metrics", "progress")
)

# Keys whose text is a path, keys that hold an array or name its file, and keys whose lists sweep.
PATHS = {"resume", "source", "ratings", "arm_features"}
ARRAYS = {
    *("features", "theta", "contexts", "arm_parameters", "labels"),
    *("transitions", "rewards", "start", "terminal", "table", "measures"),
}
SWEPT = {
    *("k", "alpha", "beta", "bonus_cap", "ridge", "confidence", "max_bias", "half_life"),
    *("epsilon", "episodes", "size", "seed", "log_share", "learning_rate", "conservatism"),
}

Section = dict[str, Any]


def read_experiment(file: Path) -> tuple[str, Section]:
    """The file's text, and the arguments that it gives."""
    with file.open("rb") as stream:
        content = stream.read(MAX_BYTES + 1)
    with _within(str(file)):
        if len(content) > MAX_BYTES:
            raise ValueError(f"it is over {MAX_BYTES / 1e6:g} MB: put large arrays in .npz files")
        try:
            text = content.decode("utf-8-sig")
            document = tomllib.loads(text)
        except UnicodeDecodeError:
            raise ValueError("it is not UTF-8 text, as TOML must be: save it as UTF-8") from None
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise ValueError(f"it is not valid TOML: {error}{_quote(text, error)}") from None
        _check_keys(document, SETTINGS, required=["env"])
        return text, {key: _argument(key, value, file.parent) for key, value in document.items()}


def _quote(text: str, error: Exception) -> str:
    """The line that the parser names, with invisible characters such as no-break spaces shown."""
    place = re.search(r"at line (\d+)", str(error))
    return ": " + repr(text.split("\n")[int(place[1]) - 1][:100]) if place else ""


def _argument(key: str, value: Any, folder: Path) -> Any:
    if key not in TYPES:
        return _resolve(key, value, folder)
    is_list, is_named, entries = isinstance(value, list), False, []
    for number, table in enumerate(value if is_list else [value], 1):
        with _within(f"[[{key}]] number {number}" if is_list else f"[{key}]"):
            is_named |= isinstance(table, dict) and "name" in table
            entries += _entries(key, table, folder)
    names, built = zip(*entries, strict=True) if entries else ((), ())
    if is_named:
        return dict(zip(numbered(names), built, strict=True))
    return list(built) if is_list or len(built) > 1 or "env" not in key else built[0]


def _entries(section: str, table: Any, folder: Path) -> list[tuple[str, Any]]:
    """What one table gives, by name. `name` and `grid` are for the run, not for the constructor."""
    own = ("name", "grid") if section == "oracle" else ("name",)
    extra = {key: table[key] for key in own if key in table} if isinstance(table, dict) else {}
    plain = {key: value for key, value in table.items() if key not in own} if extra else table
    if "name" in extra and str(table.get("type")).lower() == "probabilitytable":
        plain["name"] = extra["name"]
    entries = []
    for point, built in _build(section, plain, folder):
        # Instances of one recipe print alike.
        stem = extra.get("name", table["type"] if "env" in section else None)
        name = repr(built) if stem is None else ", ".join([str(stem), *point])
        if "grid" in extra and not isinstance(extra["grid"], dict):
            raise ValueError("grid must be a table of lists, such as { beta = [1, 2] }")
        entries.append((name, hj.grid(built, **extra["grid"]) if "grid" in extra else built))
    return entries


def _build(section: str, table: object, folder: Path) -> list[tuple[list[str], Any]]:
    """The components of one table, several if it sweeps, each with the values that were swept."""
    if not isinstance(table, dict) or "type" not in table:
        for key in table if isinstance(table, dict) else ():
            if difflib.get_close_matches(key.lower(), ["type"], cutoff=0.7):
                raise ValueError(f"unknown key {key!r}. Did you mean 'type'?")
        raise ValueError(f"it must be a table with a type, one of {', '.join(TYPES[section])}")
    constructor = _constructor(str(table["type"]), TYPES[section])
    given = {key: value for key, value in table.items() if key != "type"}
    _check_keys(given, *_parameters(constructor))
    swept = [key for key, value in given.items() if key in SWEPT and isinstance(value, list)]
    options = [x if key in swept else [_resolve(key, x, folder)] for key, x in given.items()]
    sweep = list(itertools.islice(itertools.product(*options), MAX_SWEEP + 1))
    if not 0 < len(sweep) <= MAX_SWEEP:
        raise ValueError(f"its lists must give between 1 and {MAX_SWEEP:,} settings")
    calls = (dict(zip(given, values, strict=True)) for values in sweep)
    return [([f"{key}={call[key]}" for key in swept], constructor(**call)) for call in calls]


def _constructor(typed: str, names: Collection[str]) -> Callable[..., Any]:
    by_lower_case = {name.lower(): name for name in names}
    nearest = difflib.get_close_matches(typed.lower(), by_lower_case, n=1)
    if (name := by_lower_case.get(typed.lower())) is None:
        hint = f" Did you mean {by_lower_case[nearest[0]]!r}?" if nearest else ""
        raise ValueError(f"unknown type {typed!r}.{hint} The types are: {', '.join(names)}")
    return _movielens if name == "MovieLens" else operator.attrgetter(name)(hj)


def _movielens(ratings: Path | None = None, n_arms: int = 20, seed: int = 0) -> hj.DisjointBandit:
    factors = hj.movielens_factors(ratings, n_arms=n_arms, seed=seed)
    return hj.DisjointBandit(factors.contexts, factors.arm_parameters)


def _parameters(constructor: Callable[..., Any]) -> tuple[list[str], list[str]]:
    """All the keys that a constructor takes, and those that it needs."""
    names: list[str] = []
    required: list[str] = []
    for name, parameter in inspect.signature(constructor).parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:  # passed on to the class
            of_class, made = _parameters(constructor.__self__)  # type: ignore[attr-defined]
            names += [each for each in of_class if each not in names + made]
        else:
            names.append(name)
            required += [name] if parameter.default is parameter.empty else []
    return names, required


def _check_keys(table: Section, known: Collection[str], required: Collection[str]) -> None:
    for key in (key for key in table if key not in known):
        if key in SETTINGS:
            raise ValueError(f"{key!r} is a setting of the run: move it above the first [table]")
        hint = checks.suggestion(key, known)
        raise ValueError(f"unknown key {key!r}.{hint} It takes: {', '.join(known) or 'nothing'}")
    if missing := [key for key in required if key not in table]:
        raise ValueError(f"it needs {' and '.join(map(repr, missing))}")


def _resolve(key: str, value: object, folder: Path) -> Any:
    """Paths are relative to the TOML file."""
    if key == "inner":
        with _within("inner"):
            [(_, inner), *more] = _build("oracle", value, folder)
            if more:
                raise ValueError("it cannot sweep: put its lists in the outer table's grid")
        return inner
    if key in ARRAYS and isinstance(value, str):
        return load_array(key, value, folder)
    if key in PATHS:
        if not isinstance(value, str) or not value:
            raise ValueError(f"{key} must be a path in quotes, not {value!r}")
        return folder / Path(value).expanduser()
    if key == "env" and ":" in str(value):  # Gymnasium would import what comes before it
        raise ValueError(f"env must be the id of one of Gymnasium's own, not {value!r}")
    return value


@contextmanager
def _within(place: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError) as error:
        raise ValueError(f"{place}: {error}") from error
