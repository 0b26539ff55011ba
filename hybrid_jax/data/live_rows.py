"""Finding a log's columns in live rows: a data frame, a dict, a list of dicts or an array."""

import difflib
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from hybrid_jax.data.column_names import ARM, arm_in, find, fold, matches
from hybrid_jax.data.context_columns import from_text
from hybrid_jax.data.labels import Places, cell_label
from hybrid_jax.data.log import Label
from hybrid_jax.support.checks import listing, unmasked


class ArmColumn(NamedTuple):
    """A feature that each arm has in each row, under a name that fits the `pattern`.

    Attributes:
        fill: What a missing value counts as, or None if it is an error.
    """

    name: str
    pattern: str
    fill: float | None = None


def is_sequence(value: object) -> bool:
    return type(value) not in (str, float, int) and pd.api.types.is_list_like(value)


def as_array(values: Any) -> np.ndarray:
    if isinstance(values, list):  # whose items may be tuples
        return np.fromiter(values, object)
    return np.asarray(unmasked(values), dtype=None if hasattr(values, "dtype") else object)


def columns(rows: Any, names: Sequence[str], may_lack: bool) -> tuple[list[Any], int | None]:
    """Each column's values and their number, which is None for one row of plain values."""
    if isinstance(rows, (dict, Mapping, pd.Series)):
        values = _pick(rows, names, may_lack)
        lengths = [*map(len, filter(is_sequence, values or dict(rows).values()))]
        return values, max(lengths) if lengths else None
    if _are_records(rows):
        picked = [_pick(row, names, may_lack) for row in rows]
        if len(picked) == 1:
            return picked[0], None
        return [[row[i] for row in picked] for i in range(len(names))], len(picked)
    if isinstance(rows, pd.DataFrame):
        return _pick(rows, names, False), len(rows)
    table = np.asarray(unmasked(rows), dtype=None if hasattr(rows, "dtype") else object)
    if np.atleast_2d(table).shape[1:] != (len(names),):
        raise ValueError(
            f"contexts must have shape [rows, {len(names)}], for the columns {listing(names)}; "
            f"got shape {list(table.shape)}"
        )
    table = np.atleast_2d(table)
    return (table[0].tolist(), None) if len(table) == 1 else ([*table.T], len(table))


def sparse_columns(
    rows: Any, names: Sequence[str], numbers: Collection[str]
) -> tuple[list[Any], int | None]:
    """As `columns`, for Vowpal Wabbit's rows. Names are exact, and what is left out is None.

    `{"hour": 9}` is the number "hour" or else the indicator "hour=9", whichever the log has.
    """
    known = set(names)
    if isinstance(rows, Mapping) and any(is_sequence(rows.get(name)) for name in names):
        rows = pd.DataFrame(rows)
    if isinstance(rows, pd.DataFrame) and not known.issubset(rows.columns):
        rows = rows.to_dict("records")
    if not (isinstance(rows, Mapping | pd.Series) or _are_records(rows)):
        return columns(rows, names, False)
    spaces, found = {name.rpartition(".")[2]: name for name in names}, []
    for row in rows if _are_records(rows) else [rows]:
        own: dict[str, Any] = {}
        for key, value in _flat(row, spreads_lists=True):
            level = str(int(value) if isinstance(value, float) and value.is_integer() else value)
            is_word = isinstance(value, str) and not np.isfinite(from_text(value, "."))
            if key in known and not (key in numbers and (is_word or value is None)):
                own[key] = value
            elif f"{key}={level}" in known:
                own[f"{key}={level}"] = 1
            elif key not in known and (meant := spaces.get(key) or spaces.get(f"{key}={level}")):
                _refuse_near_miss(key, meant, dict(_flat(row)))
        found.append(own)
    return columns([dict.fromkeys(names) | own for own in found], names, False)


def arm_values(
    rows: Any,
    wanted: Sequence[ArmColumn],
    arms: Sequence[Label],
    offered: Bool[np.ndarray, "n arms"] | None,
    *notation: Any,
) -> Float[np.ndarray, "n arms q"]:
    """The features that the arms have in each row. They are 0 where an arm is not on offer."""
    if _are_records(rows):
        rows = rows[0] if len(rows) == 1 else pd.DataFrame(rows, range(len(rows)))
    if not isinstance(rows, pd.DataFrame | pd.Series | Mapping):
        raise TypeError("the arms' features are found by name, so rows must be dicts or a frame")
    if isinstance(rows, pd.DataFrame) and any("." in column.pattern for column in wanted):
        rows = pd.DataFrame([dict(_flat(row)) for row in rows.to_dict("records")], rows.index)
    named = dict(_flat(rows))
    places = [arm_places(tuple(named), column.pattern, tuple(arms)) for column in wanted]
    cells = [[named[key] for key in keys] for keys, _ in places]
    lengths = [len(own[0]) for own in cells if own and is_sequence(own[0])]
    n_rows = len(rows) if isinstance(rows, pd.DataFrame) else max(lengths, default=1)
    found = np.full((len(wanted), n_rows, len(arms)), np.nan)
    for column, own, (_, chosen), values in zip(wanted, cells, places, found, strict=True):
        if (given := np.array(own)).dtype.kind not in "biuf":
            given = np.frompyfunc(lambda x: from_text(x, *notation), 1, 1)(np.array(own, object))
        values[:, chosen] = given.T
        if column.fill is not None:
            values[np.isnan(values)] = column.fill
        if offered is not None:
            values[~np.broadcast_to(offered, values.shape)] = 0
        for at, arm in np.argwhere(~np.isfinite(values))[:1].tolist():
            name = column.pattern.replace(ARM, str(arms[arm]))
            raise ValueError(f"{name!r} of row {at} must be a number, since that arm is on offer")
    return found.transpose(1, 2, 0)


@lru_cache(64)  # live rows repeat their keys
def arm_places(
    names: tuple[Any, ...], pattern: str, arms: tuple[Label, ...]
) -> tuple[list[Any], Int[np.ndarray, " found"]]:
    """The names that fit the pattern for some arm, and the position of that arm."""
    places, folded = Places(arms), {fold(arm): place for place, arm in enumerate(arms)}
    written = {name: text for name in names if (text := arm_in(name, pattern))}
    found = {
        folded[fold(x)]: name for name, x in written.items() if fold(x) in folded and places[x] < 0
    }
    found |= {places[x]: name for name, x in written.items() if places[x] >= 0}
    return list(found.values()), np.array(list(found), np.intp)


def arm_labels(frame: pd.DataFrame, action: str | None) -> list[Label]:
    """The arms that a frame describes: in the column named like the log's, or else its index."""
    if found := matches(action or "arm", list(frame.columns)):
        return [cell_label("arms", label) for label in frame.iloc[:, found[0]]]
    if frame.index.name is None and frame.index.equals(pd.RangeIndex(len(frame))):
        raise ValueError(
            f"the data frame has only row numbers for labels: give it a column {action or 'arm'!r}"
        )
    return list(frame.index)


def _pick(named: Any, names: Sequence[str], may_lack: bool) -> list[Any]:
    try:
        return [named[name] for name in names]
    except KeyError:
        flat = dict(_flat(named)) if may_lack and isinstance(named, Mapping) else None
    if flat is None or any(map(is_sequence, flat.values())):
        return [_entry(named, name) for name in names]
    given, wanted = {fold(key): key for key in flat}, set(map(fold, names))
    for name in (name for name in names if fold(name) not in given):
        last = fold(str(name).rpartition(".")[2])
        for key in difflib.get_close_matches(last, given.keys() - wanted, 1, 0.8):
            _refuse_near_miss(given[key], name, flat)
    return [_entry(flat, name) if fold(name) in given else None for name in names]


def _entry(named: Any, name: str) -> Any:
    """A column by its name in any letter case, or by a dotted path into nested dicts."""
    keys, (outer, dot, inner) = list(named.keys()), str(name).partition(".")
    if dot and not matches(name, keys) and (found := matches(outer, keys)):
        if isinstance(nested := named[keys[found[0]]], Mapping):
            return _entry(nested, inner)
        if is_sequence(nested):
            return [_entry(x, inner) if isinstance(x, Mapping) else None for x in nested]
    return named[keys[find(name, keys, "the context")]]


def _refuse_near_miss(key: object, name: str, row: Mapping[Any, Any]) -> None:
    if name not in row:
        raise ValueError(
            f"a row has {key!r} and no {name!r}. Rename it or, if that value is missing, give "
            f"{name!r} as None"
        )


def _flat(row: Any, path: str = "", spreads_lists: bool = False) -> Iterator[tuple[Any, Any]]:
    for key, value in row.items():
        name = f"{path}{key}" if path else key
        value = dict(enumerate(value)) if spreads_lists and isinstance(value, list) else value
        if isinstance(value, Mapping):
            yield from _flat(value, f"{name}.", spreads_lists)
        else:
            yield name, value


def _are_records(rows: Any) -> bool:
    is_list = type(rows) is not dict and isinstance(rows, Sequence)
    return is_list and all(isinstance(row, Mapping) for row in rows)
