"""A table's rows as single decisions."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int

from hybrid_jax.data import label_checks, read_context, totals
from hybrid_jax.data.bandit_log import MAX_ARMS, BanditLog
from hybrid_jax.data.column_names import fold
from hybrid_jax.data.from_arrays import first_of_each, id_array, offering
from hybrid_jax.data.interactions import with_arm_features
from hybrid_jax.data.label_checks import ARMS_WAY_OUT
from hybrid_jax.data.labels import Coded, Places, index_labels, untyped
from hybrid_jax.data.log import Label
from hybrid_jax.data.menus import Listed, Menus
from hybrid_jax.data.read_arms import Attributes, read_arm_values, read_attributes
from hybrid_jax.data.read_rewards import read_rewards
from hybrid_jax.data.roles import Roles
from hybrid_jax.data.tables import columns
from hybrid_jax.data.tables.table import Table


def read_decisions(table: Table, roles: Roles) -> BanditLog:
    named, attributes = roles.columns, None
    if roles.arm_features is not None:
        attributes = read_attributes(named["action"], roles, table.request)
    given = [
        *roles.context,
        *(x.name for x in (attributes.encoding.given if attributes else ())),
    ]
    for name in (x for x in roles.categorical if fold(x) not in map(fold, given)):
        raise ValueError(f"{name!r} is in categorical, but not in context")
    listed = _listed(table, roles) if "available" in named else None
    # These say how the arms are spelled, and that an odd label is meant.
    meant = [*(attributes.arms if attributes else ()), *(listed.typed if listed else ())]
    meant = list(roles.arms or meant)
    numbers = read_context.numeric(table, roles.context, roles)

    needs = [roles.need("action", False, words=set(meant))]
    if roles.missing["context"] != "fill":
        needs += [roles.need("context", name in numbers, name) for name in roles.context]
    if roles.rewards is None and roles.default_reward is None:
        needs.append(roles.need("reward", True))
    others = (role for role in ("propensity", "id", "time", "position") if role in named)
    needs += [roles.need(role, role != "id") for role in others]
    table = columns.complete(table, needs)
    # Some rows are known to be left out only once they are read. The rest are then read again,
    # so that the encoding is that of a table without them.
    log, keep = _log(table, roles, numbers, listed, meant, attributes)
    if not keep.all():
        if not keep.any():
            raise ValueError(f"{table.name} has no rows left: each has a missing value")
        log, _ = _log(table := table.take(keep), roles, numbers, listed, meant, attributes)
    if (once := first_of_each(log.ids, log.positions, log.same_rows, table.where)) is not None:
        log, _ = _log(table.take(once), roles, numbers, listed, meant, attributes)
    return (
        with_arm_features(log, attributes.encoding, attributes.of(log.arms))
        if attributes
        else with_arm_features(log)
    )


def _log(
    table: Table,
    roles: Roles,
    numbers: Sequence[Any],
    listed: Listed | None,
    meant: Sequence[Label],
    attributes: Attributes | None,
) -> tuple[BanditLog, Bool[np.ndarray, " n"]]:
    """The log of every row, and which of them have all their rewards and arms' features."""
    named, parts = roles.columns, dict[str, Any]()
    logged = read_actions(table, named["action"], meant)
    ids = columns.labels(table, named["id"]) if "id" in named else None
    if "position" in named:
        parts["positions"] = _positions(table, named["position"])
    rewards, unmatched = read_rewards(table, roles, ids, parts.get("positions"))
    matrix, categories = read_context.read_columns(table, roles.context, numbers, roles)
    if ids is None:  # a row of totals has no id
        _refuse_totals(table, roles, logged, categories, rewards, set(meant))
    fills, names = roles.missing["context"] == "fill", [*map(str, roles.context)]
    encoding, matrix, codes = read_context.encode(
        names, matrix, categories, roles.max_levels, fills=fills
    )

    items = _items(listed, logged, meant)
    every = [*logged.levels, *items.levels]
    if attributes:
        attributes.of(every)
    elif listed:
        label_checks.refuse_odd_labels("available", every, set(meant), ARMS_WAY_OUT)
    declared = roles.arms or (attributes.arms if attributes else every)
    arms, actions = index_labels(table.title(named["action"]), logged, declared)
    if listed:
        menus = Menus.of(listed, items.among("available", arms), len(arms))
        own = menus if table.kept is None else replace(menus, codes=menus.codes[table.kept])
        parts["menus"] = offering(own, arms, actions, table.where)
    keep = ~np.isnan(rewards)
    if roles.arm_columns:
        parts["arm_table"], wanted, whole = read_arm_values(table, roles, arms, parts.get("menus"))
        keep, encoding = keep & whole, replace(encoding, arm_columns=wanted)
    used = [*numbers, *(x for x in table.columns if x == named["reward"] or table.request.fits(x))]
    encoding = replace(
        encoding,
        decimal="," if any(x.mark == "," for name in used for x in table.columns[name]) else ".",
        is_decimal_stated=table.request.decimal is not None,
        action=str(named["action"]),
        reward=str(named["reward"]),
        is_cost=roles.is_cost,
    )
    propensities = None
    if "propensity" in named:
        propensities = columns.numbers(table, named["propensity"], above=0, at_most=1)
    parts |= {"dropped": table.dropped, "index": table.index, "unmatched": unmatched}
    parts["ids"] = None if ids is None else id_array(ids)
    parts["times"] = columns.times(table, named["time"]) if "time" in named else None
    parts["arm_value_names"] = tuple(roles.arm_columns)
    return BanditLog(arms, actions, rewards, propensities, encoding, matrix, codes, **parts), keep


def read_actions(table: Table, name: Any, meant: Sequence[Label]) -> Coded:
    logged = columns.labels(table, name, spelled=meant)
    if len(logged.levels) > MAX_ARMS:
        raise ValueError(
            f"{table.title(name)} has {len(logged.levels):,} different values, and the limit is "
            f"{MAX_ARMS:,}. Is it the column of arms? If so, group them"
        )
    label_checks.refuse_odd_labels(table.title(name), logged.levels, set(meant), ARMS_WAY_OUT)
    return logged


def _listed(table: Table, roles: Roles) -> Listed:
    """The column of arms on offer. A cell that is one arm's label is never split."""
    known = {x.strip() for cells in table.columns[roles.columns["action"]] for x in cells.texts}
    parts = [cells.distinct() for cells in table.columns[roles.columns["available"]]]
    try:
        listed = Listed(
            (x for cells in parts for x in cells.values), {*known, *(roles.arms or ())} - {""}
        )
    except ValueError as error:
        raise ValueError(f"in {table.name}, {error}") from None
    codes = np.split(listed.codes, np.cumsum([len(cells.values) for cells in parts])[:-1])
    listed.codes = np.concatenate([x.spread(own) for x, own in zip(parts, codes, strict=True)])
    return listed


def _items(listed: Listed | None, logged: Coded, meant: Sequence[Label]) -> Coded:
    """The labels on offer, spelled as the logged arms are."""
    if listed is None:
        return Coded((), np.zeros(0, np.int32))
    known = (*logged.levels, *meant)
    places, are_numbers = Places(known), not any(isinstance(x, str) for x in logged.levels)
    new = (x if x in listed.typed or not are_numbers else untyped(x) for x in listed.items.levels)
    return listed.items.renamed(known[places[x]] if places[x] >= 0 else x for x in new)


def _positions(table: Table, name: Any) -> Int[np.ndarray, " n"]:
    found = columns.numbers(table, name, above=-1, at_most=2**31 - 1)
    for row in np.flatnonzero(found % 1)[:1].tolist():
        raise ValueError(
            f"{table.title(name)} is {found[row]:g} in {table.where(row)}, but must be whole"
        )
    return found.astype(np.int64)


def _refuse_totals(
    table: Table,
    roles: Roles,
    arms: Coded,
    categories: dict[str, Coded],
    rewards: Float[np.ndarray, " n"],
    meant: set[Label],
) -> None:
    written = set(map(str, read_context.as_written(roles.context, roles)))
    way_out = "If it is meant, name the column in categorical="
    labels = [(repr(x), coded, way_out) for x, coded in categories.items() if x not in written]
    if not meant.issuperset(arms.levels):
        labels.insert(0, (table.title(roles.columns["action"]), arms, ARMS_WAY_OUT))
    for title, coded, advice in labels:
        levels = totals.named_totals(coded, totals.SUMMARY if coded is arms else totals.TOTAL)
        for file, rows in table.files() if levels else ():
            own, place = Coded(coded.levels, coded.codes[rows]), f"in {file}, {title}"
            totals.refuse_named(place, own, np.isin(own.codes, levels), rewards[rows], advice)
    for file, rows in table.files():
        totals.refuse_sums(file, arms.codes[rows], rewards[rows])
