"""Rows that reach a bandit learner: their contexts, the arms on offer, and those arms' values."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.data.bandit_log import BanditLog, Rows
from hybrid_jax.live.catalogue import Catalogue
from hybrid_jax.live.features import Features
from hybrid_jax.live.inputs import Sliced, real_numbers
from hybrid_jax.live.vocabulary import Labels
from hybrid_jax.maths.arrays import chunks, scattered
from hybrid_jax.maths.choice import Mask, at
from hybrid_jax.support.checks import listing

Offers = Float[np.ndarray, "rows d #arms"]


class Requests:
    """A log is read a slice at a time, and brings its own menus and values."""

    def __init__(
        self, inputs: Features, arms: Catalogue, given: Any, features: np.ndarray | Sliced
    ) -> None:
        self.inputs, self.arms, self.given, self.features = inputs, arms, given, features
        self.log = given if isinstance(given, BanditLog) else None

    def __len__(self) -> int:
        return len(self.features)

    def mask(self, available: Labels) -> Mask:
        """The arms that may be chosen in each row."""
        mask = self.arms.mask(available, len(self))
        return mask if self.log is None else self._on_menu(mask)

    def offers(self, mask: Mask, row_entries: int) -> Iterator[tuple[slice, Offers, Mask]]:
        """Slices of rows as policies read them, each with its part of the mask."""
        arms = self.inputs.arms
        values = self._live_values(mask)
        for rows in chunks(len(self), row_entries):
            features, allowed = self.features[rows], None if mask is None else mask[rows]
            if arms is None:
                yield rows, features[..., None] if features.ndim == 2 else features.mT, allowed
            else:
                changing = self._logged_values(rows) if values is None else values[rows]
                yield rows, arms.offers(features, changing), allowed

    def values(self, mask: Mask) -> Float[np.ndarray, "rows arms q"]:
        return self._live_values(mask) if self.log is None else self._logged_values(slice(None))

    def pulls(
        self, arms: Int[np.ndarray, " n"], rewards: Float[np.ndarray, " n"], batches: list[Rows]
    ) -> Iterator[Trajectory]:
        """Rows to learn from."""
        values = None
        if self.inputs.n_changing and self.log is None:
            values = at(self._live_values(arms[:, None] == np.arange(len(self.arms.known))), arms)
        for rows in batches:
            features = self.features[rows]
            if self.inputs.n_changing:
                changing = self._logged_values(rows, True) if values is None else values[rows]
                features = np.concatenate([changing, features], axis=1)
            yield Trajectory.pulls(features, arms[rows], rewards[rows])

    def _live_values(self, mask: Mask) -> Any:
        if self.log is not None or not self.inputs.n_changing:
            return None
        assert self.inputs.encoding is not None
        values = self.inputs.encoding.arm_values(self.given, self.arms.known.labels, mask)
        return np.broadcast_to(real_numbers("contexts", values), (len(self), *values.shape[1:]))

    def _logged_values(self, rows: Rows, is_pulled: bool = False) -> Any:
        log, encoding = self.log, self.inputs.encoding
        if log is None or encoding is None or not self.inputs.n_changing:
            return None
        names = [column.name for column in encoding.arm_columns]
        lacking = [name for name in names if name not in log.arm_value_names]
        if log.arm_table is None or (lacking and not encoding.is_sparse):
            raise ValueError(
                f"the log lacks the arms' {listing(lacking)}: read it with arm_columns="
            )
        places = np.array([names.index(x) if x in names else -1 for x in log.arm_value_names])
        values: Any = log.arm_values(rows, log.actions[rows] if is_pulled else None)
        if is_pulled:
            return scattered(values, [len(names)], places)
        return scattered(values, [len(self.arms.known), len(names)], self._log_places, places)

    def _on_menu(self, allowed: Mask) -> Mask:
        assert self.log is not None
        offered = self.log.offered()
        if offered is None and not self.inputs.n_changing:
            return allowed
        if offered is None:  # an arm that the log does not know has no values in it
            offered = np.ones((len(self), len(self.log.arms)), bool)
        offered = scattered(offered, [len(self.arms.known)], self._log_places)
        offered = offered if allowed is None else offered & allowed
        if not (has_choice := offered.any(axis=1)).all():
            row = has_choice.argmin()
            raise ValueError(f"row {row:,} of the log offers none of the learner's arms")
        return offered

    @cached_property
    def _log_places(self) -> Int[np.ndarray, " log_arms"]:
        assert self.log is not None
        return self.arms.known.places(self.log.arms)
