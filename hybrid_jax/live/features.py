"""From a learner's contexts to what its oracle sees."""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from jaxtyping import Float

from hybrid_jax.core.logs import Label
from hybrid_jax.core.records import Json
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.data.arm_features import ArmFeatures
from hybrid_jax.data.encoding import MAX_FEATURES, Encoding
from hybrid_jax.data.live_rows import arm_labels
from hybrid_jax.families.linear.spec import LinearSpec

MAX_ENTRIES = 25_000_000
MAX_LATER_LEVELS = 100


@dataclass(frozen=True)
class Features:
    """Contexts of `width` numbers, which an encoding may make, and arm features may extend."""

    width: int
    shared: bool = False
    encoding: Encoding | None = None
    arms: ArmFeatures | None = None

    def spec(self, n_arms: int) -> LinearSpec:
        spec = LinearSpec.of(n_arms, self.width, self.arms)
        spec = spec.replace(disjoint=False) if self.shared else spec
        if (size := spec.n_models * spec.n_features**2) > MAX_ENTRIES:
            raise ValueError(
                f"arms × n_features² is {spec.n_models:,} × {spec.n_features:,}² = {size:,}, "
                f"and the limit is {MAX_ENTRIES:,}"
            )
        return spec

    def offers(self, rows: np.ndarray) -> Float[np.ndarray, "rows d #arms"]:
        """Rows of contexts, as policies read them."""
        if self.arms is not None:
            return self.arms.offers(rows)
        return rows[..., None] if rows.ndim == 2 else rows.mT

    def observed(self, steps: Trajectory) -> Trajectory:
        if self.arms is None:
            return steps
        return steps._replace(observation=self.arms.pulled(steps.observation, steps.action))

    def with_levels_of(self, rows: Any, spec: LinearSpec) -> Self:
        """Give each new category a feature, lest it be taken for all others that are new."""
        assert self.encoding is not None
        widest = min(MAX_FEATURES, math.isqrt(MAX_ENTRIES // spec.n_models))
        each = 1 if self.arms is None else self.arms.values.shape[1]
        room = min(MAX_LATER_LEVELS - len(self.encoding.later), (widest - spec.n_features) // each)
        levels = self.encoding.new_levels(rows, max(room, 0) + 1)
        if len(levels) > room:
            warnings.warn(
                f"the learner has no room for more new levels of {levels[-1][0]!r}, so it takes "
                "them all for one. Group rare levels, or start again from a log that holds them",
                stacklevel=4,
            )
        return self.with_levels(levels[: max(room, 0)])

    def with_levels(self, levels: Sequence[tuple[str, Label]]) -> Self:
        if not levels or self.encoding is None:
            return self
        encoding = self.encoding.including(levels)
        arms = self.arms and self.arms.with_levels(self.width, encoding.n_features)
        return replace(self, width=encoding.n_features, encoding=encoding, arms=arms)

    def with_arms(self, values: Float[np.ndarray, "more q"] | None) -> Self:
        if self.arms is None or values is None:
            return self
        places, size = len(self.arms.values) + np.arange(len(values)), self.arms.encoding.n_features
        return replace(self, arms=self.arms.with_arms(places, values[:, :size]))

    def including(self, other: Self, is_new_arm: np.ndarray) -> tuple[Self, np.ndarray]:
        """With another copy's new levels and arms, and the place here of each of its numbers."""
        ours, theirs = (() if x.encoding is None else x.encoding.later for x in (self, other))
        later = [*ours, *(level for level in theirs if level not in ours)]
        values = None if other.arms is None else other.arms.values[is_new_arm]
        both, first = self.with_levels(later[len(ours) :]).with_arms(values), self.width - len(ours)
        return both, np.array([*range(first), *(first + later.index(level) for level in theirs)])

    def described_arms(self, given: Any) -> tuple[Any, Float[np.ndarray, "more q"] | None]:
        """The labels of new arms, and their encoded attributes if they need any."""
        if self.arms is None:
            return given, None
        if isinstance(given, Mapping) and all(isinstance(x, Mapping) for x in given.values()):
            return list(given), self.arms.encoding.encode(list(given.values()))
        if isinstance(given, pd.DataFrame):
            action = None if self.encoding is None else self.encoding.action
            return arm_labels(given, action), self.arms.encoding.encode(given)
        raise TypeError(
            "the arms have features, so add_arms needs a data frame indexed by the new labels, or "
            "a dict such as {label: {column: value}}"
        )

    def to_dict(self) -> dict[str, Json]:
        encoding = None if self.encoding is None else self.encoding.to_dict()
        arms = {} if self.arms is None else {"arm_features": self.arms.to_dict()}
        return {"n_features": self.width, "shared": self.shared, "encoding": encoding} | arms

    @classmethod
    def from_dict(
        cls, n_features: int, shared: bool, encoding: Json, arm_features: Json = None
    ) -> Self:
        encoding = None if encoding is None else Encoding.from_dict(encoding)
        return cls(
            n_features, shared, encoding, arm_features and ArmFeatures.from_dict(arm_features)
        )
