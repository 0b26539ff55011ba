"""Vowpal Wabbit's files as a log."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from hybrid_jax.data import values
from hybrid_jax.data.bandit_log import MAX_ARMS, BanditLog
from hybrid_jax.data.column_names import ARM
from hybrid_jax.data.encoding import MAX_FEATURES
from hybrid_jax.data.from_arrays import id_array
from hybrid_jax.data.interactions import with_arm_features
from hybrid_jax.data.label_checks import ARMS_WAY_OUT, refuse_odd_labels
from hybrid_jax.data.labels import MISSING, Coded, Places, index_labels
from hybrid_jax.data.live_rows import ArmColumn
from hybrid_jax.data.log import Label
from hybrid_jax.data.menus import Listed, Menus, sparse_values
from hybrid_jax.data.read_arms import read_attributes
from hybrid_jax.data.roles import Roles
from hybrid_jax.data.tables.cells import Request
from hybrid_jax.data.tables.formats import decoded, opened
from hybrid_jax.data.vowpal_wabbit import events, features
from hybrid_jax.data.vowpal_wabbit.events import Event, FeatureValues, LineError

HEAD_LINES = 2_000
START = re.compile(
    r"""\s*((shared|ccb \w+|slates \w+|ca)\b[^|,]*\||(\d\S* +)*\d+:[^:\s]+:[^|]*\||\|\S* \S"""
    r"""|\{.*"_(multi|label_ca)")"""
)
# With more actions than this, of which most never recur, an action is known by its place.
FEW_ACTIONS = 1_000

#: The features of each arm on offer.
Menu = dict[Label, FeatureValues]


def is_vowpal_wabbit(sources: Sequence[Any], request: Request) -> bool:
    with suppress(OSError, ValueError):  # the reader of tables says what is wrong
        for path in (source for source in sources if isinstance(source, Path)):
            with opened(path, request) as file, decoded(file, request.encoding) as (head, _):
                if filled := list(filter(str.strip, head)):
                    return any(map(START.match, filled))
    return False


def read_vowpal_wabbit(paths: Sequence[Path], roles: Roles, request: Request) -> BanditLog:
    """Decisions with no label are left out, and counted. `context` picks among the features."""
    every = [(path.name, event) for path in paths for event in _events(path, request)]
    if not (taken := [event for _, event in every if event.chosen is not None]):
        raise ValueError(f"{paths[0].name} has no decision with a cost and a probability")
    if len({bool(event.actions) for event in taken}) > 1:
        raise ValueError("some of the files are cb and some cb_adf or dsjson: read them apart")
    files = [name for name, event in every if event.chosen is not None]
    chosen, propensities, menus = zip(*map(_decision, files, taken, _labels(taken)), strict=True)
    seen: Any = {*chosen, *chain.from_iterable(menus)}
    if not taken[0].actions:
        if max(seen) > MAX_ARMS:
            raise ValueError(f"the log has an action {max(seen):,}, and the limit is {MAX_ARMS:,}")
        seen = range(min(*seen, 1), max(seen) + 1)
    tags = list({tag: None for event in taken for tag, _ in event.actions if tag})
    refuse_odd_labels("the log", tags, set(roles.arms or ()), ARMS_WAY_OUT)
    arms, actions = index_labels("the log", list(chosen), roles.arms or seen)
    listed = Listed(list(menu) or None for menu in menus)
    offered = Menus.of(listed, listed.items.among("the log", arms), len(arms)).take(slice(None))

    contexts = [event.context for event in taken]
    encoding, numbers, codes = features.encode(
        contexts,
        MAX_FEATURES - 1,
        roles.max_levels,
        roles.context,
        owner="the contexts",
        is_personal=True,
    )
    parts: dict[str, Any] = {"menus": offered, "dropped": len(every) - len(taken)}
    fixed, changing = _split(menus)
    if changing:
        parts |= _arm_values(menus, changing, arms)
        wanted = (ArmColumn(x, f"actions.{ARM}.{x}", 0.0) for x in parts["arm_value_names"])
        encoding = replace(encoding, arm_columns=tuple(wanted))
    attributes: tuple[Any, ...] = ()
    if roles.arm_features is not None:
        given = read_attributes("action", roles, request)
        attributes = given.encoding, given.of(arms)
    elif fixed:
        room, places = MAX_FEATURES - encoding.n_features, Places(list(fixed))
        rows = [*fixed.values(), {}]
        own = features.encode(
            [rows[places[x]] for x in arms],
            room,
            roles.max_levels,
            owner="the actions",
            is_personal=False,
        )
        attributes = own.encoding, own.encoding.expand(*own[1:])
    rewards = 0 - np.array([event.cost for event in taken])
    parts |= _ids_and_times(taken)
    log = BanditLog(
        arms, actions, rewards, np.array(propensities), encoding, numbers, codes, **parts
    )
    return with_arm_features(log, *attributes)


def _events(path: Path, request: Request) -> Iterator[Event]:
    with opened(path, request) as file, decoded(file, request.encoding) as (head, text):
        head += islice(text, HEAD_LINES)
        lines, first = enumerate(chain(head, text), 1), "".join(head).lstrip()[:1]
        as_text = (
            events.from_cb_adf if first != "{" and events.is_multiline(head) else events.from_cb
        )
        try:
            yield from (events.from_dsjson if first == "{" else as_text)(lines)
        except LineError as error:
            raise ValueError(f"cannot read {path.name}: {error}") from None


def _labels(taken: Sequence[Event]) -> Sequence[Sequence[Label]]:
    """The arm of each action: its tag, or else its features, or its place if those never recur."""

    def spelled(own: FeatureValues) -> str:
        pairs = sorted(
            (key if isinstance(key, tuple) else (key, n) for key, n in own.items()),
            key=lambda x: (x[0], str(x[1])),
        )
        return (
            " ".join(name if value == 1 else f"{name}:{value}" for name, value in pairs) or MISSING
        )

    labels = [[tag or spelled(own) for tag, own in event.actions] for event in taken]
    counts = Counter(chain.from_iterable(labels))
    has_tags = any(tag for event in taken for tag, _ in event.actions)
    if not has_tags and len(counts) > min(max(FEW_ACTIONS, counts.total() / 2), MAX_ARMS):
        return [range(len(own)) for own in labels]
    return labels


def _decision(file: str, event: Event, labels: Sequence[Label]) -> tuple[Label, float, Menu]:
    """The arm that was taken, its propensity, and the menu. An arm may fill several slots."""
    assert event.chosen is not None
    if not event.actions:
        return event.chosen, event.probability, {number: {} for number in event.listed}
    menu = dict(zip(labels, (own for _, own in event.actions), strict=True))
    arm, probability = labels[event.chosen], event.probability
    if len(menu) == len(labels):
        return arm, probability, menu
    is_known = bool(event.probabilities) or abs(probability * len(labels) - 1) < 1e-3
    for label in (label for label, n in Counter(labels).items() if n > 1):
        slots = {i: own for i, (_, own) in enumerate(event.actions) if labels[i] == label}
        if are_unlike := any(own != menu[label] for own in slots.values()):
            keys = dict.fromkeys(chain(*slots.values()))
            menu[label] = {
                x: sum(own.get(x, 0) for own in slots.values()) / len(slots) for x in keys
            }
        if label == arm:
            # No policy tells like actions apart, so each of their slots is as likely.
            each = event.probabilities or dict.fromkeys(slots, probability)
            probability += sum(each[slot] for slot in slots if slot != event.chosen)
            if probability > 1.001 or (are_unlike and not is_known):
                raise ValueError(
                    f"cannot read {file}: the decision at line {event.line:,} offers {arm!r} "
                    f"{len(slots)} times, and the probability of its other slots is unknown. Give "
                    "each slot a tag of its own"
                )
    return arm, min(probability, 1.0), menu


def _split(menus: Sequence[Menu]) -> tuple[dict[Label, FeatureValues], set[Any]]:
    """The features that each arm always has, but for those that only name it, and the others."""
    first: dict[Label, FeatureValues] = {}
    changing = set()
    for label, own in chain.from_iterable(menu.items() for menu in menus):
        if (usual := first.setdefault(label, own)) != own:
            changing |= {key for key in usual | own if usual.get(key, 0) != own.get(key, 0)}
    counts = Counter(key for own in first.values() for key in own if key not in changing)
    fixed = {label: {x: own[x] for x in own if counts[x] > 1} for label, own in first.items()}
    one = next(iter(fixed.values()), None)
    return fixed if any(own != one for own in fixed.values()) else {}, changing


def _arm_values(menus: Sequence[Menu], changing: set[Any], arms: Sequence[Label]) -> dict[str, Any]:
    found = [
        (row, label, features.name_of(key), value)
        for row, menu in enumerate(menus)
        for label, own in menu.items()
        for key, value in own.items()
        if value and key in changing
    ]
    rows, labels, keys, amounts = zip(*found, strict=True)
    names, places = index_labels("features", keys)
    if len(names) > MAX_FEATURES:
        raise ValueError(
            f"{len(names):,} features of the actions change between decisions, and the limit is "
            f"{MAX_FEATURES:,}. If a tag is no item's name, remove the tags"
        )
    columns = index_labels("the log", labels, arms)[1].astype(np.int64) * len(names) + places
    shape = len(menus), len(arms) * len(names)
    return {
        "arm_table": sparse_values([(np.array(rows), columns, np.array(amounts))], shape),
        "arm_value_names": names,
    }


def _ids_and_times(taken: Sequence[Event]) -> dict[str, Any]:
    """Vowpal Wabbit learns nothing from these, so they count only if every decision's is sound."""
    parts, ids = dict[str, Any](), tuple(event.id for event in taken)
    if all(isinstance(each, str) for each in ids) and len(set(ids)) == len(ids):
        parts["ids"] = id_array(Coded(ids, np.arange(len(ids))))
    if all(isinstance(event.time, str) for event in taken):
        times = values.as_times([event.time for event in taken], False)
        parts["times"] = None if times.hasnans else values.seconds(times)
    return parts
