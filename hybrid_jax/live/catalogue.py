"""A bandit learner's arms: all that it has known, and those that it still offers."""

from collections.abc import Iterable
from typing import Self

import numpy as np
from jaxtyping import Bool

from hybrid_jax.data.log import Label
from hybrid_jax.live.vocabulary import Labels, Vocabulary, as_list
from hybrid_jax.maths.arrays import scattered


class Catalogue:
    """A retired arm keeps its place in the model, so that a late reward for it can be learned.

    Attributes:
        places: Of the `active` arms among the `known` ones.
    """

    def __init__(self, known: Vocabulary, retired: Iterable[Label] = ()) -> None:
        gone = np.unique(known.positions("arms", list(retired), "Only a known arm can be removed"))
        if len(gone) == len(known):
            raise ValueError("a learner needs at least one arm: add the new ones first")
        self.known, self.places = known, np.delete(np.arange(len(known)), gone)
        self.retired = tuple(known.labels[place] for place in gone)
        self._gone = Vocabulary("arms", self.retired) if self.retired else None
        self.active = (
            Vocabulary("arms", known.array[self.places].tolist()) if self.retired else known
        )

    def without(self, labels: Labels) -> Self:
        gone = self.known.positions("arms", labels, "Only a known arm can be removed")
        return type(self)(self.known, [*self.retired, *(self.known.labels[x] for x in gone)])

    def offering(self, labels: Labels, may_repeat: bool) -> Self:
        """With new arms after the others, and with retired ones back in their places."""
        given = [labels] if self.known.is_one(labels) else as_list(labels)
        places = [self.known.find(label) for label in given]
        is_back = set(places) - set(() if may_repeat else self.places.tolist()) - {-1}
        new = [label for label, at in zip(given, places, strict=True) if at not in is_back]
        known = self.known.extended(labels if len(new) == len(given) else new)
        return type(self)(known, [x for x in self.retired if known.find(x) not in is_back])

    def mask(self, available: Labels, n_rows: int) -> Bool[np.ndarray, "rows known"] | None:
        """Which of the known arms may be chosen, given those of the active ones that can be."""
        mask = self.active.mask(available, n_rows, self._gone)
        if not self.retired:
            return mask
        given = np.ones(len(self.active), bool) if mask is None else mask
        whole = scattered(given, [len(self.known)], self.places)
        return np.broadcast_to(whole, (n_rows, len(self.known)))
