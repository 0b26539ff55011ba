"""The arms, states or actions that a learner knows, and which of them are available."""

import numbers
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Set
from itertools import islice
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int, Shaped

from hybrid_jax.data.labels import Places, as_label, in_order, untyped
from hybrid_jax.data.log import Label
from hybrid_jax.support import checks
from hybrid_jax.support.checks import listing

#: One label, or several in any container.
Labels: TypeAlias = Any

MAX_LABELS = 100_000
MANY_ROWS = 1_000
MASK_ADVICE = "A mask must hold True and False"
COMPOSITE = re.compile(r"[(\[].*[)\]]")
PUNCTUATION = re.compile(r"""[\s()\[\]"']|,(?=\)$)""")


class Vocabulary:
    """Labels in a fixed order. A number n stands for the labels 0 to n − 1.

    >>> Vocabulary("arms", [205, 101]).positions("arms", [101, 101, 205])
    array([1, 1, 0])
    """

    def __init__(self, kind: str, labels: int | Iterable[Label]) -> None:
        if isinstance(labels, numbers.Real):
            labels = range(checks.integer(kind, labels, 1, MAX_LABELS))
        if isinstance(labels, str | bytes) or not isinstance(labels, Iterable):
            raise TypeError(f"{kind} must be a list of labels or a number, not {labels!r}")
        clean = tuple(as_label(kind, label) for label in islice(labels, MAX_LABELS + 1))
        if not 1 <= len(clean) <= MAX_LABELS:
            raise ValueError(f"{kind} must hold between 1 and {MAX_LABELS:,} labels")
        self.kind = kind
        # A set's order changes from one process to the next, and ties would follow it.
        self.labels = in_order(clean) if isinstance(labels, Set) else clean
        if len(set(clean)) < len(clean):
            raise ValueError(f"{kind} would hold {Counter(clean).most_common(1)[0][0]!r} twice")
        # A file cannot tell 4.5 from "4.5", and learners saved earlier hold such arms as text.
        self._position: dict[Any, int] = dict(Places(self.labels))
        # A tuple is stored as text, which a CSV file and a JSON file spell differently.
        texts = (x for x in self.labels if isinstance(x, str) and COMPOSITE.fullmatch(x))
        self._composite = {PUNCTUATION.sub("", text): self._position[text] for text in texts}
        whole = all(isinstance(label, int) and abs(label) < 2**63 for label in clean)
        self.array: Shaped[np.ndarray, " n"] = np.array(self.labels, np.int64 if whole else object)

    def __len__(self) -> int:
        return len(self.labels)

    def extended(self, labels: Labels) -> "Vocabulary":
        """With one more label, or several, at the end."""
        more = as_list(labels)
        if self._composite and isinstance(labels, tuple) and not isinstance(more[0], tuple):
            more = [labels]  # type: ignore[list-item]
        return Vocabulary(self.kind, [*self.labels, *more])

    def including(self, labels: Iterable[Label]) -> "Vocabulary":
        """With those of these labels that it lacks. It is itself, if there are none."""
        new = [label for label in labels if self.find(label) < 0]
        return Vocabulary(self.kind, [*self.labels, *new]) if new else self

    def places(self, labels: Iterable[Label]) -> Int[np.ndarray, " n"]:
        """The positions of labels that are spelled as its own are."""
        return np.array([self.find(label) for label in labels])

    def find(self, label: Labels) -> int:
        """The position of one label, or −1."""
        if not pd.api.types.is_list_like(label):
            return self._position.get(label, self._position.get(untyped(label), -1))
        return self._composite.get(PUNCTUATION.sub("", str(as_label(self.kind, list(label)))), -1)

    def is_one(self, labels: Labels) -> bool:
        """Whether it is one label, as (4, 7) is among states that are tuples, and not a list."""
        if not pd.api.types.is_list_like(labels):
            return True
        return bool(self._composite) and len(labels) <= MANY_ROWS and self._is_composite(labels)

    def _is_composite(self, labels: Labels) -> bool:
        parts = as_list(labels)
        if any(map(pd.api.types.is_list_like, parts)) or not parts:
            return False
        is_listed = not isinstance(labels, tuple) and all(part in self._position for part in parts)
        return self.find(parts) >= 0 and not is_listed

    def positions(self, name: str, labels: Labels, advice: str = "") -> Int[np.ndarray, " n"]:
        if self._composite:
            given = [labels] if self.is_one(labels) else as_list(labels)
            labels = [self.labels[at] if (at := self.find(x)) >= 0 else str(x) for x in given]
        if getattr(labels, "ndim", 0) == 1 and len(labels) > MANY_ROWS:
            # Hashing an array is several times faster than looking up each of its items.
            column = labels if hasattr(labels, "isna") else np.asarray(labels)
            codes, distinct = pd.factorize(column, use_na_sentinel=False)
            return self.positions(name, as_list(distinct), advice)[codes]
        labels = as_list(labels)
        try:
            return np.fromiter(map(self._position.__getitem__, labels), np.intp, len(labels))
        except KeyError:
            places = np.fromiter(map(self.find, labels), np.intp, len(labels))
            if places.min() >= 0:
                return places
            raise ValueError(
                f"{name} holds {labels[places.argmin()]!r}, which is not among the {self.kind}: "
                f"{listing(self.labels)}. {advice or f'Use add_{self.kind} for new ones'}"
            ) from None
        except TypeError:
            raise TypeError(f"{name} must hold one string or number for each row") from None

    def mask(
        self, available: Labels, n_rows: int, ignored: "Vocabulary | None" = None
    ) -> Bool[np.ndarray, "rows n"] | None:
        """Read labels or booleans, given once for all rows or once for each."""
        if available is None:
            return None
        if isinstance(available, pd.DataFrame):
            available = available.to_dict("records")
        if getattr(available, "dtype", None) == np.bool_ and not hasattr(available, "index"):
            mask = np.asarray(available)
        elif _is_one_row(available):
            mask = self._row(available, ignored)
        else:
            mask = np.array([self._row(row, ignored) for row in available])
        if mask.shape not in ((len(self),), (n_rows, len(self))):
            raise ValueError(
                f"available must have shape [rows={n_rows}, {self.kind}={len(self)}] or "
                f"[{self.kind}={len(self)}], not {list(mask.shape)}"
            )
        mask = np.broadcast_to(mask, (n_rows, len(self)))
        if not (has_choice := mask.any(axis=1)).all():
            raise ValueError(f"available leaves nothing to choose in row {has_choice.argmin()}")
        return mask

    def _row(self, given: Labels, ignored: "Vocabulary | None") -> Bool[np.ndarray, " n"]:
        if isinstance(given, pd.Series) and given.dtype == bool:
            given = given.to_dict()
        if isinstance(given, Mapping):
            given = [label for label, on in given.items() if checks.flag("available", on)]
        given = as_list(given)
        if given and all(isinstance(item, bool | np.bool_) for item in given):
            if len(given) != len(self):
                raise ValueError(f"available has {len(given)} flags for {len(self)} {self.kind}")
            return np.array(given)
        given = given if ignored is None else [x for x in given if ignored.find(x) < 0]
        counts = np.bincount(self.positions("available", given, MASK_ADVICE), minlength=len(self))
        if counts.max() > 1:
            # Zeros and ones that were meant as a mask end up here.
            raise ValueError(
                f"available lists {self.labels[counts.argmax()]!r} twice. {MASK_ADVICE}"
            )
        return counts > 0


def as_list(values: Labels) -> list[Label]:
    """One label or many, as a list of plain Python values."""
    values = values.tolist() if hasattr(values, "tolist") else values
    if isinstance(values, list):
        return values
    if isinstance(values, Set):
        return sorted(values, key=str)
    return list(values) if pd.api.types.is_list_like(values) else [values]


def _is_one_row(available: Labels) -> bool:
    if isinstance(available, Mapping) or not hasattr(available, "__len__"):
        return True
    return not pd.api.types.is_list_like(next(iter(available), None))
