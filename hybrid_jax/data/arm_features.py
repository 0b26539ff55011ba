"""What is known of the arms, and the features by which similar arms teach each other."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from jaxtyping import Float, Int

from hybrid_jax.data.encoding import MAX_FEATURES, Encoding

#: The values that arms had in some decisions, if any change from one to the next.
Changing = Float[np.ndarray, "n *arms changing"] | None


@dataclass(frozen=True, eq=False)
class ArmFeatures:
    """One model for all arms, in which each feature is a context's times an arm's.

    An arm's are its encoded attributes, then its values in the decision, and then an indicator for
    each arm. Those let it turn out better or worse than the rest suggest.

    Attributes:
        encoding: Of the attributes. Its first feature is a constant, as a context's is.
        values: The encoded attributes of each arm, and then what centres each changing value.
        pairs: For each feature, the place of the context's and of the arm's. New ones go last.
        own: How many of a context's features go with a new arm's indicator.
    """

    encoding: Encoding
    values: Float[np.ndarray, "arms q"]
    pairs: Int[np.ndarray, "features 2"]
    own: int

    @property
    def n_features(self) -> int:
        return len(self.pairs)

    @property
    def n_changing(self) -> int:
        return self.values.shape[1] - self.encoding.n_features

    @property
    def effects(self) -> tuple[int, ...]:
        """The places of the features that belong to one arm."""
        return tuple(np.flatnonzero(self.pairs[:, 1] >= self.values.shape[1]).tolist())

    def with_levels(self, first: int, stop: int) -> Self:
        """For contexts that have gained these features."""
        return self._including([(i, j) for i in range(first, stop) for j in range(self._q)])

    def with_arms(
        self, places: Int[np.ndarray, " k"], attributes: Float[np.ndarray, "k _"]
    ) -> Self:
        """With the attributes of some arms. A place past the end is a new arm's."""
        known, size = len(self.values), max(len(self.values), places.max(initial=0) + 1)
        values = self.values[np.minimum(np.arange(size), known - 1)]
        values[places, : self.encoding.n_features] = attributes
        pairs = [(i, self._q + arm) for arm in range(known, size) for i in range(self.own)]
        return replace(self, values=values)._including(pairs)

    def offers(
        self, contexts: Float[np.ndarray, "n d"], changing: Changing = None
    ) -> Float[np.ndarray, "n features arms"]:
        of_context = contexts[:, self.pairs[:, 0], None]
        offers = of_context * self._by_arm
        if changing is not None:
            places, columns = self._changing
            offers[:, places] += of_context[:, places] * changing.mT[:, columns]
        return offers

    def pulled(
        self,
        contexts: Float[np.ndarray, "n d"],
        arms: Int[np.ndarray, " n"],
        changing: Changing = None,
    ) -> Float[np.ndarray, "n features"]:
        of_arm = self._by_arm.T[arms]
        if changing is not None:
            places, columns = self._changing
            of_arm[:, places] += changing[:, columns]
        return contexts[:, self.pairs[:, 0]] * of_arm

    def to_dict(self) -> dict[str, Any]:
        arrays = {"values": self.values.tolist(), "pairs": self.pairs.tolist()}
        return {"encoding": self.encoding.to_dict(), "own": self.own} | arrays

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Self:
        arrays = np.array(saved["values"], float), np.array(saved["pairs"], int)
        return cls(Encoding.from_dict(saved["encoding"]), *arrays, int(saved["own"]))

    def _including(self, pairs: list[tuple[int, int]]) -> Self:
        """With as many of these as there is room for."""
        more = np.array(pairs[: MAX_FEATURES - self.n_features], int).reshape(-1, 2)
        return replace(self, pairs=np.concatenate([self.pairs, more]))

    @property
    def _q(self) -> int:
        return self.values.shape[1]

    @cached_property
    def _by_arm(self) -> Float[np.ndarray, "features arms"]:
        column = self.pairs[:, 1, None]
        attributes = self.values.T[np.minimum(column[:, 0], self._q - 1)]
        return np.where(
            column < self._q, attributes, column == self._q + np.arange(len(self.values))
        )

    @cached_property
    def _changing(self) -> tuple[Int[np.ndarray, " k"], Int[np.ndarray, " k"]]:
        """The features that hold a changing value, and which one each holds."""
        columns = self.pairs[:, 1] - self.encoding.n_features
        places = np.flatnonzero((columns >= 0) & (columns < self.n_changing))
        return places, columns[places]
