"""Vowpal Wabbit's decisions as a data frame, with the arguments that read it."""

import gzip
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import pandas as pd

from hybrid_jax.core.logs import Label
from hybrid_jax.core.warn import warn
from hybrid_jax.data.encoding import MAX_FEATURES
from hybrid_jax.data.labels import MISSING
from hybrid_jax.data.log import MAX_ARMS
from hybrid_jax.data.tables.names import find
from hybrid_jax.data.vowpal_wabbit import events
from hybrid_jax.data.vowpal_wabbit.events import Event, Features, LineError

HEAD_LINES = 2_000
START = re.compile(r"""\s*(shared\s*\||\d+:[^:\s]+:[^|]*\||\|\S* \S|\{.*"_multi")""")
# The names of the label's columns start as no feature's can.
ACTION, COST, PROBABILITY = "|action", "|cost", "|probability"
# Features past so many, and an arm's past what then fits, are left out, the rarest first.
MOST_FEATURES = 300


class Found(NamedTuple):
    arguments: dict[str, Any]
    dropped: int


def is_vowpal_wabbit(source: object, encoding: str) -> bool:
    if not isinstance(source, Path):
        return False
    try:
        with _open(source, encoding) as text:
            lines = (line.lstrip("\ufeff") for line in itertools.islice(text, HEAD_LINES))
            return any(map(START.match, itertools.islice(filter(str.strip, lines), 5)))
    except (OSError, UnicodeError, LookupError, EOFError):  # the table's reader says what is wrong
        return False


def as_table(sources: Sequence[Any], encoding: str, context: Sequence[str]) -> Found:
    """Decisions with no label are left out, and counted. `context` picks among the features."""
    rows, labels, dropped = [], [], 0
    known: dict[str, Features] = {}
    menus: set[tuple[str, ...]] = set()
    for event in itertools.chain.from_iterable(_events(path, encoding) for path in sources):
        if event.chosen is None:
            dropped += 1
            continue
        menu = tuple(tag or _spelled(features) for tag, features in event.actions)
        known = dict(zip(menu, (features for _, features in event.actions), strict=True)) | known
        if len(known) > MAX_ARMS:
            raise ValueError(
                f"the log has over {MAX_ARMS:,} different actions. If their features change from "
                "one decision to the next, give each action a tag"
            )
        menus.add(menu)
        rows.append(event.context)
        labels.append((menu[event.chosen] if menu else event.chosen, *event[-2:]))
    if not rows:
        raise ValueError(f"{sources[0].name} has no decision with a cost and a probability")

    frame = _frame(rows, context, MOST_FEATURES, "the contexts")
    width = 1 + pd.get_dummies(frame.head(0)).shape[1] if frame.shape[1] else 1
    arguments: dict[str, Any] = {"action": ACTION, "cost": COST, "propensity": PROBABILITY}
    arguments["context"] = list(frame)
    frame = pd.concat([frame, pd.DataFrame(labels, columns=[ACTION, COST, PROBABILITY])], axis=1)
    arms: Iterable[Label] = known or range(min(frame[ACTION].min(), 1), frame[ACTION].max() + 1)
    if len(set(map(frozenset, menus))) > 1:
        warn(
            f"not every action was on offer in every decision, which a log does not record. It "
            f"has {len(known):,} actions: one with no tag is known by its features, so if those "
            "change, give each a tag"
        )
    room = (MAX_FEATURES - len(known)) // width // 2  # a category also has a level for its holes
    if shared := _shared(known):
        attributes = _frame(shared, (), room, "the actions").set_axis(list(known))
        arguments["arm_features"] = attributes if attributes.shape[1] else None
    return Found(arguments | {"source": frame, "arms": list(arms)}, dropped)


def _shared(actions: dict[str, Features]) -> list[Features]:
    """Each action's features, but for those that only name it."""
    counts = Counter(key for each in actions.values() for key in map(_key, each.items()))
    kept = [
        {x: v for x, v in each.items() if counts[_key((x, v))] > 1} for each in actions.values()
    ]
    return kept if any(each != kept[0] for each in kept) else []


def _key(feature: tuple[str, float | str]) -> object:
    return feature if isinstance(feature[1], str) else feature[0]


def _frame(rows: list[Features], names: Sequence[str], most: int, owner: str) -> pd.DataFrame:
    counts = Counter(key for row in rows for key in map(_key, row.items()))
    every = list(dict.fromkeys(key[0] if isinstance(key, tuple) else key for key in counts))
    if names:
        chosen = [every[find(name, every, "the log")] for name in names]
    else:
        kept = {key for key, _ in counts.most_common(most)}
        if len(counts) > most:
            warn(f"{owner} have {len(counts):,} features, so all but {most:,} were left out")
            rows = [{x: v for x, v in row.items() if _key((x, v)) in kept} for row in rows]
        left = {key[0] if isinstance(key, tuple) else key for key in kept}
        chosen = [name for name in every if name in left]
    frame = pd.DataFrame(rows, index=range(len(rows)), columns=chosen)
    for name, column in frame.items():
        is_number = pd.api.types.is_numeric_dtype(column)
        frame[name] = column.fillna(0.0) if is_number else _levels(column)
    return frame


def _levels(column: pd.Series) -> pd.Series:
    return column.fillna(MISSING).replace("", MISSING).astype(str).astype("category")


def _spelled(features: Features) -> str:
    """An action with no tag is known by its features."""
    words = (name if value == 1 else f"{name}:{value}" for name, value in sorted(features.items()))
    return " ".join(words) or MISSING


def _events(path: Path, encoding: str) -> Iterator[Event]:
    try:
        with _open(path, encoding) as text:
            head = [line.lstrip("\ufeff") for line in itertools.islice(text, HEAD_LINES)]
            lines, first = enumerate(itertools.chain(head, text), 1), "".join(head).lstrip()[:1]
            if first == "{":
                yield from events.from_dsjson(lines)
            elif first:
                parse = events.from_cb_adf if events.is_multiline(head) else events.from_cb
                yield from parse(lines)
    except (LineError, UnicodeError, EOFError) as error:
        raise ValueError(f"cannot read {path.name}: {error}") from None


def _open(path: Path, encoding: str) -> TextIO:
    opener: Any = gzip.open if path.suffix == ".gz" else open
    return opener(path, "rt", encoding=encoding)
