"""What the entries of a sweep are called: by the user's names, or else as they print."""

import itertools
import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from hybrid_jax.core.components import Item, by_label, numbered
from hybrid_jax.core.oracle import Oracle
from hybrid_jax.core.wrappers import Wrapper
from hybrid_jax.support import checks

Name = str | float

#: The coordinate that tells which entries of `oracle` belong to one grid.
METHOD = "method"
MAX_GRID = 10_000


class Grid(list[Oracle]):
    """Copies of an oracle, and the settings in which each differs."""

    def __init__(self, oracle: Oracle, points: list[dict[str, float]]) -> None:
        super().__init__(_with_settings(oracle, point) for point in points)
        self.name, self.points = type(oracle).__name__, points


def grid(oracle: Oracle, **settings: Sequence[float]) -> Grid:
    """An oracle at every combination of some settings, for `run`.

    Give it as `oracle`, or as one entry of a list or dict. Along `oracle`, the result then has a
    numeric coordinate for each setting, NaN for the other oracles, and the name as `method`.

    Args:
        oracle: The oracle to vary.
        settings: Numbers for any of its settings, or of an oracle that it wraps.

    >>> import hybrid_jax as hj
    >>> grid(hj.LinUCB(), beta=[0.5, 2])
    [LinUCB(beta=0.5), LinUCB(beta=2)]
    """
    if not isinstance(oracle, Oracle):
        raise TypeError(f"oracle must be an Oracle, not {checks.kind_of(oracle)}")
    if not settings:
        raise TypeError("grid needs a setting to vary, as in grid(oracle, beta=[1, 2])")
    for name, values in settings.items():
        if np.ndim(values) != 1:
            raise TypeError(f"{name} must be a list of numbers, not {values!r}")
        if len({checks.number(name, each, infinite=True) for each in values}) < len(values):
            raise ValueError(f"{name} lists a value twice: {checks.listing(values)}")
    if not 0 < np.prod([float(len(values)) for values in settings.values()]) <= MAX_GRID:
        raise ValueError(f"the lists must give between 1 and {MAX_GRID:,} settings")
    points = itertools.product(*(np.asarray(values).tolist() for values in settings.values()))
    return Grid(oracle, [dict(zip(settings, point, strict=True)) for point in points])


def _with_settings(oracle: Oracle, point: Mapping[str, float]) -> Oracle:
    changes: dict[str, object] = dict(point)
    if isinstance(oracle, Wrapper):
        inner = {name: point[name] for name in point.keys() - oracle._arguments().keys()}
        changes = {name: point[name] for name in point.keys() - inner.keys()}
        changes |= {"inner": _with_settings(oracle.inner, inner)} if inner else {}
    return oracle.replace(**changes)


class Names(NamedTuple):
    """The labels of a result. `env` is None for a single environment, which has no dimension.

    Attributes:
        of_grids: More coordinates along `oracle`, if there is a grid.
        outer: The dimension that `env` labels: "env", or "log_env" if only those differ.
    """

    env: list[Name] | None
    oracle: list[Name]
    behavior: list[Name]
    of_grids: dict[str, list[Name]]
    outer: str


def named(what: str, given: Any, check: Callable[[Any], Item]) -> dict[Name, Item]:
    """`by_label`, where names that are all numbers stay numbers."""
    found = by_label(what, given, check)
    is_numeric = isinstance(given, Mapping) and all(
        isinstance(name, numbers.Real) and not isinstance(name, bool) for name in given
    )
    return dict(zip(given if is_numeric else found, found.values(), strict=True))


def named_oracles(
    given: Any, check: Callable[[Any], Oracle]
) -> tuple[dict[Name, Oracle], dict[str, list[Name]]]:
    """Each oracle by its label, with grids spread out, and the coordinates of those."""
    given = [given] if isinstance(given, Grid) and len(given) == len(given.points) else given
    entries = named("oracle", given, lambda each: each if isinstance(each, Grid) else check(each))
    if not any(isinstance(entry, Grid) for entry in entries.values()):
        return entries, {}  # type: ignore[return-value]
    methods = list(map(str, entries))
    if not isinstance(given, Mapping):
        methods = numbered(x.name if isinstance(x, Grid) else repr(x) for x in entries.values())
    rows: list[tuple[str, Oracle, dict[str, float]]] = []
    for method, entry in zip(methods, entries.values(), strict=True):
        points = zip(entry, entry.points, strict=True) if isinstance(entry, Grid) else [(entry, {})]
        rows += [(method, check(oracle), point) for oracle, point in points]
    shown = [
        ", ".join([name, *(f"{k}={v:g}" for k, v in point.items())]) for name, _, point in rows
    ]
    oracles = dict(zip(numbered(shown), (row[1] for row in rows), strict=True))
    settings = dict.fromkeys(name for *_, point in rows for name in point)
    columns = {name: [point.get(name, np.nan) for *_, point in rows] for name in settings}
    return oracles, {METHOD: [row[0] for row in rows], **columns}  # type: ignore[return-value,dict-item]
