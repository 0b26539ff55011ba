"""Checks that a log's propensities are those of its logger.

If they are, an arm's rows, each counted 1/propensity times, stand for the whole log: they add up
to as many rows, with the same contexts. They can fall short where the arm was not on offer, but
can never exceed it.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import sparse, special

from hybrid_jax.analysis.evaluation.weighing import PerArm, PerRow, Weighed, propensities_of
from hybrid_jax.data.log import BanditLog
from hybrid_jax.maths.standardiser import standard_scores

SURPRISE = 1e-4  # how often a sound log may fail a test of its assumptions
TOLERANCE = 0.05  # propensities are often rounded, or estimated
EVEN = 1.5  # an arm's propensities are even if they differ by no more than this factor
FEW_ROWS = 30
# A column is out of balance if an arm's mean is off by so many standard errors and deviations.
SHIFT_ERRORS, LEAST_SHIFT = 6.0, 0.25
# From this fraction of a column's variance on, the arm is taken to determine it.
DETERMINED = 0.5


class Totals(NamedTuple):
    """For each arm, the sums of 1/propensity and of its square, over `rows` rows."""

    rows: int
    sums: PerArm
    squares: PerArm

    @classmethod
    def of(cls, actions: Int[np.ndarray, " n"], propensities: PerRow, n_arms: int) -> Self:
        inverse = 1 / propensities
        return cls(len(actions), *(np.bincount(actions, inverse**k, n_arms) for k in (1, 2)))

    @property
    def error(self) -> PerArm:
        """The standard error of `sums`."""
        return np.sqrt(np.maximum(self.squares - self.sums, 0))

    def too_many(self) -> Bool[np.ndarray, " arms"]:
        errors = -special.ndtri(SURPRISE / len(self.sums))
        return self.sums > (1 + TOLERANCE) * self.rows + errors * self.error


def miscounted_arms(log: BanditLog, weighed: Weighed) -> Int[np.ndarray, " found"]:
    """The arms with more or fewer rows than their propensities promise, the worst first."""
    n_arms, propensities = len(log.arms), propensities_of(log)
    totals = Totals.of(log.actions, propensities, n_arms)
    least, most = np.ones(n_arms), np.zeros(n_arms)
    np.minimum.at(least, log.actions, propensities)
    np.maximum.at(most, log.actions, propensities)
    if most.sum() <= 1 + TOLERANCE / n_arms:  # then every arm was on offer in every row
        counts = np.bincount(log.actions, minlength=n_arms).astype(float)
        offers = np.full(n_arms, float(len(log)))
    else:
        scale = np.where(weighed.peaks > 0, weighed.peaks, 1)
        counts = np.bincount(log.actions, weighed.weights * propensities, n_arms) / scale
        offers = len(log) * weighed.shares / scale
    # With uneven propensities, what is missing may be a rare row of great weight.
    is_even = (most > 0) & (most <= EVEN * least)
    probability = special.pdtr(np.ceil(counts), (1 - TOLERANCE) * offers * least)
    found = np.flatnonzero(totals.too_many() | (is_even & (probability < SURPRISE / n_arms)))
    return found[np.argsort(-abs(np.log(totals.sums[found] / len(log))))]


def unbalanced_columns(log: BanditLog) -> tuple[list[str], list[str]]:
    """The columns that the arm determines, and others that differ by arm even under weights."""
    determined: list[str] = []
    others: list[str] = []
    balance = _Balance(log)
    for name, values in _blocks(log):
        _, scores = standard_scores(values)
        if scores.size and (is_off := balance.is_off(scores)).any():
            is_determined = balance.explained(scores[:, is_off]).max() >= DETERMINED
            (determined if is_determined else others).append(name)
    return determined, others


def without_columns(log: BanditLog, names: list[str]) -> BanditLog:
    """The log in which these columns always hold one value."""
    if not names:
        return log
    numbers, codes = log.numbers.copy(), log.codes.copy()
    for i, number in enumerate(log.encoding.numbers):
        if number.name in names:
            numbers[:, i] = number.mean
    codes[:, [column.name in names for column in log.encoding.categories]] = 0
    return replace(log, numbers=numbers, codes=codes)


def _blocks(log: BanditLog) -> Iterator[tuple[str, Float[np.ndarray, "n levels"]]]:
    for number, values in zip(log.encoding.numbers, log.numbers.T, strict=True):
        yield number.name, values[:, None]
    for category, codes in zip(log.encoding.categories, log.codes.T, strict=True):
        yield category.name, (codes[:, None] == np.unique(codes)).astype(float)


class _Balance:
    """Means by arm, over the arms that were logged."""

    def __init__(self, log: BanditLog) -> None:
        logged, arms = np.unique(log.actions, return_inverse=True)
        propensities, places = propensities_of(log), (arms, np.arange(len(log)))
        totals = Totals.of(arms, propensities, len(logged))
        parts = 1 / propensities / totals.sums[arms]
        self.members, self.parts, self.squares = (
            sparse.csr_array((x, places)) for x in (np.ones(len(log)), parts, parts**2)
        )
        self.sizes = (totals.sums**2 / totals.squares)[:, None]
        #: The fraction of the log that each arm's rows stand for, and its standard error.
        self.reach, self.error = (x[:, None] / len(log) for x in (totals.sums, totals.error))

    def is_off(self, scores: Float[np.ndarray, "n d"]) -> Bool[np.ndarray, " d"]:
        shifts = (self.parts @ scores) ** 2
        # An arm's own squares keep one heavy row in a rare category from passing for a pattern.
        evidence = shifts / np.maximum(1 / self.sizes, self.squares @ scores**2)
        # An arm that was on offer in a share t of the rows can be off by √(1/t − 1) and no more.
        surely = np.clip(self.reach - 2 * self.error, 0, 1)
        is_large = (shifts > LEAST_SHIFT**2) & (surely * (1 + shifts) > 1)
        in_one_arm = is_large & (evidence > SHIFT_ERRORS**2) & (self.sizes >= FEW_ROWS)
        # Many arms of few rows each can tell together what none can alone.
        excess = (np.minimum(self.reach, 1) * (1 + shifts) - 1).mean(axis=0)
        probability = special.chdtrc(len(shifts), evidence.sum(axis=0))
        together = (excess > DETERMINED) & (probability < special.ndtr(-SHIFT_ERRORS))
        return in_one_arm.any(axis=0) | together

    def explained(self, scores: Float[np.ndarray, "n d"]) -> Float[np.ndarray, " d"]:
        """The fraction of each column's variance that lies between arms."""
        return (1 / self.members.sum(axis=1)) @ (self.members @ scores) ** 2 / len(scores)
