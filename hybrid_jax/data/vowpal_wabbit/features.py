"""Vowpal Wabbit's sparse features as the columns of a context, or of the arms."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hybrid_jax.data import read_context
from hybrid_jax.data.column_names import find
from hybrid_jax.data.labels import MISSING, Coded
from hybrid_jax.data.vowpal_wabbit.events import FeatureValues
from hybrid_jax.support.warn import warn


def name_of(key: Any) -> str:
    return "=".join(key) if isinstance(key, tuple) else key


def encode(
    rows: Sequence[FeatureValues],
    room: int,
    max_levels: int | None,
    picked: Sequence[str] = (),
    *,
    owner: str,
    is_personal: bool,
) -> read_context.Encoded:
    """A name that has at most one word in each row is a category. Any other word is a number
    "name=word", beside the name's own. The rarest are left out if there is no `room` for all."""
    counts = Counter(key for row in rows for key in row)
    loose = {key for key in counts if isinstance(key, str)}
    for row in rows:
        words = [key[0] for key, n in row.items() if isinstance(key, tuple) for _ in range(int(n))]
        loose.update(name for name in words if words.count(name) > 1)
    column = {x: x[0] if isinstance(x, tuple) and x[0] not in loose else name_of(x) for x in counts}
    names = list(dict.fromkeys(column.values()))
    if picked:
        names = [names[find(name, names, "the log")] for name in picked]
    keys = [key for key, _ in counts.most_common() if not picked or column[key] in names]
    if is_personal:
        hidden = read_context.personal([*map(name_of, keys)], np.array([counts[x] for x in keys]))
        keys = [key for key, is_hidden in zip(keys, hidden, strict=True) if not is_hidden]
    is_level = {key for key in keys if column[key] != name_of(key)}
    if len(keys) > (room := max(room - len({key[0] for key in is_level}), 0)):  # for (missing)
        warn(
            f"{owner} have {len(keys):,} features, and a model has room for {room:,}, so the "
            "rarest were left out"
        )
    kept = set(keys[:room])
    used = {column[key] for key in kept}
    names = [name for name in names if name in used]
    worded = {key[0] for key in is_level}
    places = {name: i for i, name in enumerate(name for name in names if name not in worded)}
    numbers = np.zeros((len(rows), len(places)))
    levels: dict[str, dict[str, int]] = defaultdict(lambda: {MISSING: 0})
    codes = {name: np.zeros(len(rows), np.int32) for name in names if name in worded}
    for i, row in enumerate(rows):
        for key in kept.intersection(row):
            if key in is_level:
                known = levels[key[0]]
                codes[key[0]][i] = known.setdefault(key[1] or MISSING, len(known))
            else:
                numbers[i, places[column[key]]] += row[key]
    categories = {name: _coded(tuple(levels[name]), own) for name, own in codes.items()}
    found = read_context.encode(
        names, numbers, categories, max_levels, is_personal=False, is_exact=True
    )
    return found._replace(encoding=replace(found.encoding, flagged=(), is_sparse=True))


def _coded(levels: tuple[str, ...], codes: np.ndarray) -> Coded:
    return Coded(levels[1:], codes - 1) if codes.all() else Coded(levels, codes)
