"""What each decision earned, from its own row or from another table that is joined by id."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from hybrid_jax.data.labels import MISSING, Coded, Places, loose_meanings
from hybrid_jax.data.live_rows import is_sequence
from hybrid_jax.data.roles import ADVICE, Roles
from hybrid_jax.data.tables import columns
from hybrid_jax.data.tables.cells import Request
from hybrid_jax.data.tables.files import find_sources
from hybrid_jax.data.tables.table import NoRowsError, Table, read_table
from hybrid_jax.support.checks import listing
from hybrid_jax.support.warn import warn


class Earned(NamedTuple):
    """Each decision's reward or NaN, and how many rows of rewards had no decision."""

    rewards: Float[np.ndarray, " n"]
    unmatched: int = 0


def read_rewards(
    table: Table,
    roles: Roles,
    ids: Coded | None = None,
    positions: Int[np.ndarray, " n"] | None = None,
) -> Earned:
    if ids is None or roles.rewards is None:
        found = Earned(columns.numbers(table, roles.columns["reward"]))
    else:
        found = _joined(roles, table.request, ids, positions)
    rewards = 0 - found.rewards if roles.is_cost else found.rewards
    if roles.default_reward is not None:
        rewards[np.isnan(rewards)] = roles.default_reward
    elif roles.missing["reward"] == "error" and (absent := np.isnan(rewards)).any():
        raise ValueError(
            f"rewards has nothing for {absent.sum():,} decisions, such as that in "
            f"{table.where(int(absent.argmax()))}. {ADVICE['reward']}"
        )
    return found._replace(rewards=rewards)


def _joined(
    roles: Roles, request: Request, ids: Coded, positions: Int[np.ndarray, " n"] | None
) -> Earned:
    """The sum of the rows with each decision's id, and its position too if slates share an id."""
    source, names = roles.rewards, [roles.columns["id"], roles.columns["reward"]]
    if isinstance(source, Mapping) and not any(map(is_sequence, source.values())):
        source = pd.Series(source, dtype=object)
    if isinstance(source, pd.Series):
        source = pd.DataFrame({names[0]: source.index, names[1]: source.to_numpy()})
    keys = ids.codes.astype(np.int64)
    if positions is not None and len(
        pd.unique(keys * len(keys) + pd.factorize(positions)[0])
    ) > len(ids.levels):
        names.append(roles.columns["position"])
    wanted = Request(names, names[:1], encoding=request.encoding, decimal=request.decimal)
    try:
        table = read_table(find_sources(source), wanted)
    except NoRowsError:
        return Earned(np.full(len(keys), np.nan))
    theirs, places = columns.labels(table, names[0]), Places(ids.levels)
    found = np.array([places[label] for label in theirs.levels])
    _check_ids(
        ids,
        [x for x, at in zip(theirs.levels, found, strict=True) if at < 0 and x != MISSING],
        found.max() >= 0,
    )
    own, matched = pd.Index(keys), pd.Index(found[theirs.codes])
    if len(names) > 2:
        own = pd.MultiIndex.from_arrays([keys, positions * 1.0])  # type: ignore[operator]
        matched = pd.MultiIndex.from_arrays([matched, columns.numbers(table, names[2])])
    codes, different = own.factorize()
    amounts, rows = columns.numbers(table, names[1]), different.get_indexer(matched)
    counted: Bool[np.ndarray, " rows"] = (rows >= 0) & ~np.isnan(amounts)
    sums = np.bincount(rows[counted], amounts[counted], len(different)).astype(float)
    sums[np.bincount(rows[counted], minlength=len(different)) == 0] = np.nan
    return Earned(sums[codes], int((~counted).sum()))


def _check_ids(ids: Coded, strays: list[Any], has_match: bool) -> None:
    """Rewards may be for other decisions. But ids that are written another way match nothing."""
    if not strays:
        return
    some = ids.levels[:: max(1, len(ids.levels) // 10**5)]
    loose = {loose_meanings(label) for label in strays[: 10**5]}
    alike = [label for label in some if loose_meanings(label) in loose] if not has_match else []
    shapes = {(type(label), len(str(label))) for label in some}
    if alike or not (has_match or any((type(x), len(str(x))) in shapes for x in strays)):
        raise ValueError(
            f"no id in rewards is written as the decisions' are: it has {listing(strays, 3)}, and "
            f"they have {listing(alike or ids.levels, 3)}. Is it the same column in both?"
        )
    if not has_match:
        warn(f"none of the {len(strays):,} ids in rewards belongs to a decision in this log")
