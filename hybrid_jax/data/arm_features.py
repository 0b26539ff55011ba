"""What is known of the arms, and the features by which similar arms teach each other."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from jaxtyping import Float, Int

from hybrid_jax.data.encoding import MAX_FEATURES, Encoding

# Each arm has slopes of its own if all then fit in so many features, and otherwise an intercept.
FEW_FEATURES = 300


@dataclass(frozen=True, eq=False)
class ArmFeatures:
    """One model for all arms, in which each feature is a context's times an arm's.

    An arm's are its encoded attributes, and then an indicator for each arm. Those let it turn out
    better or worse than its attributes suggest.

    Attributes:
        encoding: Of the attributes. Its first feature is a constant, as a context's is.
        values: The encoded attributes of each arm, in order.
        pairs: For each feature, the place of the context's and of the arm's. New ones go last.
        own: How many of a context's features go with the indicators.
    """

    encoding: Encoding
    values: Float[np.ndarray, "arms q"]
    pairs: Int[np.ndarray, "features 2"]
    own: int

    @classmethod
    def of(cls, encoding: Encoding, values: Float[np.ndarray, "arms q"], d: int) -> Self:
        n_arms, q = values.shape
        own = d if d * (q + n_arms) <= FEW_FEATURES else int(d * q + n_arms <= MAX_FEATURES)
        return cls(encoding, values, np.zeros((0, 2), int), own).grown(d)

    @property
    def n_features(self) -> int:
        return len(self.pairs)

    @property
    def effects(self) -> tuple[int, ...]:
        """The places of the features that belong to one arm."""
        return tuple(np.flatnonzero(self.pairs[:, 1] >= self.values.shape[1]).tolist())

    def grown(self, d: int, more: Float[np.ndarray, "more q"] | None = None) -> Self:
        """For contexts of d features, and with the attributes of more arms."""
        values = self.values if more is None else np.concatenate([self.values, more])
        (n_arms, q), known = values.shape, set(map(tuple, self.pairs.tolist()))
        if (size := d * q + n_arms * self.own) > MAX_FEATURES:
            raise ValueError(
                f"{d:,} features of the context, {q:,} of the arms and {n_arms:,} arms make "
                f"{size:,}, and the limit is {MAX_FEATURES:,}: use fewer columns, or max_levels="
            )
        wanted = [(i, j) for j in range(q + n_arms) for i in range(d if j < q else self.own)]
        new = np.array([pair for pair in wanted if pair not in known], int).reshape(-1, 2)
        return replace(self, values=values, pairs=np.concatenate([self.pairs, new]))

    def offers(self, contexts: Float[np.ndarray, "n d"]) -> Float[np.ndarray, "n features arms"]:
        return contexts[:, self.pairs[:, 0], None] * self._by_arm.T

    def pulled(
        self, contexts: Float[np.ndarray, "n d"], arms: Int[np.ndarray, " n"]
    ) -> Float[np.ndarray, "n features"]:
        return contexts[:, self.pairs[:, 0]] * self._by_arm[arms]

    def to_dict(self) -> dict[str, Any]:
        arrays = {"values": self.values.tolist(), "pairs": self.pairs.tolist()}
        return {"encoding": self.encoding.to_dict(), "own": self.own} | arrays

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Self:
        arrays = np.array(saved["values"], float), np.array(saved["pairs"], int)
        return cls(Encoding.from_dict(saved["encoding"]), *arrays, int(saved["own"]))

    @cached_property
    def _by_arm(self) -> Float[np.ndarray, "arms features"]:
        return np.c_[self.values, np.eye(len(self.values))][:, self.pairs[:, 1]]
