"""From a learner's contexts to what its oracle sees."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from hybrid_jax.core.records import Json
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.data.arm_features import ArmFeatures
from hybrid_jax.data.bandit_log import BanditLog
from hybrid_jax.data.encoding import MAX_FEATURES, Encoding
from hybrid_jax.data.live_rows import arm_labels
from hybrid_jax.data.log import Label
from hybrid_jax.families.linear.spec import MAX_ENTRIES, LinearSpec
from hybrid_jax.live.vocabulary import as_list
from hybrid_jax.support.warn import warn

MAX_LATER_LEVELS = 100


@dataclass(frozen=True)
class Features:
    """Contexts of `width` numbers, which an encoding may make, and arm features may extend.

    A row that is learned from has the pulled arm's changing values, and then the context.

    Attributes:
        columns: With no encoding, the names in the first data frame that it learned from.
        reward_sign: For a log of costs, the sign that all of its rewards had, or 0.
    """

    width: int
    shared: bool = False
    encoding: Encoding | None = None
    arms: ArmFeatures | None = None
    columns: tuple[str, ...] | None = None
    reward_sign: int = 0

    @classmethod
    def of(cls, log: BanditLog) -> Self:
        signs = np.sign([log.rewards.min(initial=0), log.rewards.max(initial=0)])
        sign = int(signs.sum()) * log.encoding.is_cost
        return cls(log.n_features, False, log.encoding, log.arm_features, None, sign)

    @property
    def n_changing(self) -> int:
        return 0 if self.arms is None else self.arms.n_changing

    @property
    def names(self) -> tuple[str, ...]:
        """With no encoding, those of the columns in a table."""
        return self.columns or tuple(f"x{place}" for place in range(self.width))

    @property
    def row_width(self) -> int:
        return self.n_changing + self.width

    def spec(self, n_arms: int) -> LinearSpec:
        if self.shared:
            return LinearSpec(n_arms, self.width)
        return LinearSpec.of(n_arms, self.width, self.arms)

    def observed(self, steps: Trajectory) -> Trajectory:
        if self.arms is None:
            return steps
        changing, contexts = np.split(steps.observation, [self.n_changing], axis=1)
        return steps._replace(observation=self.arms.pulled(contexts, steps.action, changing))

    def named_after(self, contexts: object) -> Self:
        names = tuple(contexts.columns) if isinstance(contexts, pd.DataFrame) else ()
        is_named = len({name for name in names if isinstance(name, str)}) == self.width
        is_first = self.encoding is None and self.columns is None
        return replace(self, columns=names) if is_first and is_named else self

    def with_levels_of(self, rows: Any, spec: LinearSpec) -> Self:
        """Give each new category a feature, lest it be taken for all others that are new."""
        assert self.encoding is not None
        widest = min(MAX_FEATURES, math.isqrt(MAX_ENTRIES // spec.n_models))
        each = 1 if self.arms is None else self.arms.values.shape[1]
        room = min(MAX_LATER_LEVELS - len(self.encoding.later), (widest - spec.n_features) // each)
        levels = self.encoding.new_levels(rows, max(room, 0) + 1)
        if len(levels) > room:
            warn(
                f"the learner has no room for more new levels of {levels[-1][0]!r}, so it takes "
                "them all for one. Group rare levels, or start again from a log that holds them",
            )
        return self.with_levels(levels[: max(room, 0)])

    def with_levels(self, levels: Sequence[tuple[str, Label]]) -> Self:
        if not levels or self.encoding is None:
            return self
        encoding = self.encoding.including(levels)
        arms = self.arms and self.arms.with_levels(self.width, encoding.n_features)
        return replace(self, width=encoding.n_features, encoding=encoding, arms=arms)

    def with_arms(self, places: Int[np.ndarray, " k"], values: Float[np.ndarray, "k _"]) -> Self:
        if self.arms is None or not len(places):
            return self
        attributes = values[:, : self.arms.encoding.n_features]
        return replace(self, arms=self.arms.with_arms(places, attributes))

    def including(self, other: Self, arms: Int[np.ndarray, " arms"], n_known: int) -> "Included":
        """With another copy's new levels and arms, given the place here of each of its arms."""
        ours, theirs = (() if x.encoding is None else x.encoding.later for x in (self, other))
        later = [*ours, *(level for level in theirs if level not in ours)]
        both, first = self.with_levels(later[len(ours) :]), self.width - len(ours)
        columns = np.array([*range(first), *(first + later.index(level) for level in theirs)])
        if both.arms is None or other.arms is None:
            if self.columns and other.columns and sorted(self.columns) == sorted(other.columns):
                columns = np.array([self.columns.index(name) for name in other.columns])
            return Included(replace(both, columns=self.columns or other.columns), columns, columns)
        both = both.with_arms(arms[arms >= n_known], other.arms.values[arms >= n_known])
        assert both.arms is not None
        q, places = other.arms.values.shape[1], both.arms.pairs.tolist()
        known, of_arm = {(i, j): at for at, (i, j) in enumerate(places)}, np.r_[:q, q + arms]
        observed = [known.get((columns[i], of_arm[j]), -1) for i, j in other.arms.pairs]
        return Included(
            both, np.r_[: self.n_changing, self.n_changing + columns], np.array(observed)
        )

    def described_arms(self, given: Any) -> tuple[Any, Float[np.ndarray, "more q"]]:
        """The labels of new arms, and their encoded attributes if they need any."""
        if self.arms is None:
            return given, np.zeros((0, 0))
        if not self.arms.encoding.columns and not isinstance(given, Mapping | pd.DataFrame):
            return as_list(given), np.ones((len(as_list(given)), 1))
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
        parts = {"encoding": self.encoding, "arm_features": self.arms}
        plain = {"n_features": self.width, "shared": self.shared, "columns": self.columns}
        plain["reward_sign"] = self.reward_sign
        return plain | {name: part and part.to_dict() for name, part in parts.items()}

    @classmethod
    def from_dict(
        cls,
        n_features: int,
        shared: bool,
        encoding: Json,
        arm_features: Json = None,
        columns: Json = None,
        reward_sign: int = 0,
    ) -> Self:
        parts = (
            encoding and Encoding.from_dict(encoding),
            arm_features and ArmFeatures.from_dict(arm_features),
        )
        return cls(n_features, shared, *parts, columns and tuple(columns), int(reward_sign))


class Included(NamedTuple):
    """Two copies' features together, and the place there of the second's numbers.

    Attributes:
        of_rows, of_oracle: In a row that is learned from, and in what the oracle observes of it.
    """

    features: Features
    of_rows: Int[np.ndarray, " row_width"]
    of_oracle: Int[np.ndarray, " n_features"]
