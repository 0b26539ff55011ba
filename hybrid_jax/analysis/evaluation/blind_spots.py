"""Where a policy takes decisions that the logger seldom or never took.

Weights average 1 in any set of contexts. Where the policy's arm had a tiny probability, that
average rests on rows that may never have come, and nothing in the rest of the log shows the gap. It
shows as a stretch of contexts with too little weight, or in what the logged propensities leave
over.
"""

from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Shaped

from hybrid_jax.analysis.evaluation.balance import too_many
from hybrid_jax.analysis.evaluation.partitions import Partition, menu_sizes, propensities_of
from hybrid_jax.analysis.evaluation.weighing import PerRow, Weighed
from hybrid_jax.data.bandit_log import BanditLog
from hybrid_jax.maths.bootstrap import effective_size
from hybrid_jax.support.checks import listing

USUAL = 0.9  # weights up to this quantile of those above 0 are the usual ones
# Page's CUSUM of SHORT − w. If weights average 1 and reach at most c, it climbs by h·c/RATE with
# a probability of about e^(−h), where RATE solves RATE·SHORT = 1 − e^(−RATE).
SHORT, RATE = 0.5, 1.59
FALSE_ALARMS = 1e-3
ROUNDS = 4  # stretches tried along each column
# A region is not blind if so many rare rows stand for it, or are expected to.
ENOUGH_SEEN, ENOUGH_EXPECTED = 5, 3
RARE = 4  # how many times the usual weight a rare row has
ROUNDING = 0.01
COMMON = 0.02  # the fraction of rows that must have one propensity for it to mark a region


class BlindSpot(NamedTuple):
    """A fraction of the policy's decisions, and words that complete "arms that were…" for most."""

    fraction: float
    where: str


class Key(NamedTuple):
    """A way to put the rows in order. With `labels`, its values are indices into them."""

    name: str
    values: Shaped[np.ndarray, " n"]
    labels: tuple | None = None

    def describe(self, region: Bool[np.ndarray, " n"]) -> str:
        """In words that give away no one row's value."""
        inside = self.values[region]
        if self.labels is None:
            low, high = (self.values < inside.min()).mean(), (self.values <= inside.max()).mean()
            return f"where {self.name} lies between its {low:.0%} and {high:.0%} quantiles"
        common = [self.labels[i] for i in np.flatnonzero(np.bincount(inside) >= ENOUGH_SEEN)]
        return f"where {self.name} is {listing(common, 5) if common else 'rare'}"


def blind_spot(log: BanditLog, weighed: Weighed, lacking: float) -> BlindSpot:
    """The most that any sign shows, given how far the weights surely average less than 1."""
    weights = weighed.weights
    usual = max(float(np.quantile(weights[weights > 0], USUAL)), 1.0)
    unlogged = weighed.fractions * (np.bincount(log.actions, minlength=len(log.arms)) == 0)
    names = listing([log.arms[arm] for arm in np.flatnonzero(unlogged)], 5)
    found = [
        BlindSpot(float(unlogged.sum()), names and f"never logged ({names})"),
        _by_stretches(log, weighed, usual),
        _by_leftovers(log, weighed, usual),
        BlindSpot(lacking, "not open to the logger there" if lacking > ROUNDING else ""),
    ]
    most = max(spot.fraction for spot in found)
    # Earlier signs name the cause more exactly.
    return BlindSpot(most, next(spot.where for spot in found if spot.fraction >= most / 2))


def _by_stretches(log: BanditLog, weighed: Weighed, usual: float) -> BlindSpot:
    encoding, missing = log.encoding, 1 - np.minimum(weighed.weights, usual)
    keys = [
        *(Key(repr(x.name), v) for x, v in zip(encoding.numbers, log.numbers.T, strict=True)),
        *(
            Key(repr(x.name), v, x.levels)
            for x, v in zip(encoding.categories, log.codes.T, strict=True)
        ),
        Key("the policy's arm", weighed.favourites, log.arms),
        Key("the row's number", np.arange(len(log)))
        if log.times is None
        else Key("the time", log.times),
    ]
    height = np.log(len(keys) * max(len(weighed.sample) / usual, 1) / FALSE_ALARMS)
    blind, largest = np.zeros(len(log), bool), BlindSpot(0.0, "")
    for key in keys:
        for region in _stretches(log, weighed, key.values, usual, height):
            blind |= region
            if (fraction := missing[region].sum() / len(log)) > largest.fraction:
                largest = BlindSpot(fraction, f"seldom or never logged {key.describe(region)}")
    return largest._replace(fraction=float(max(largest.fraction, missing[blind].sum() / len(log))))


def _stretches(
    log: BanditLog, weighed: Weighed, key: Shaped[np.ndarray, " n"], usual: float, height: float
) -> Iterator[Bool[np.ndarray, " n"]]:
    """Ranges of the key that lack half of their weight, or owe it to a few rows.

    They are found in the sample, and judged on all rows.
    """
    values, cells = np.unique(key[weighed.sample], return_inverse=True)
    weights = weighed.weights[weighed.sample]
    caps, is_open = np.full(len(cells), usual), np.ones(len(cells), bool)
    for _ in range(ROUNDS):
        steps = is_open * RATE * (SHORT - np.minimum(weights, caps)) / caps
        sums = np.append(0, np.bincount(cells, steps).cumsum())
        end = (sums - np.minimum.accumulate(sums)).argmax()
        start = sums[: end + 1].argmin()
        if sums[end] - sums[start] < height:
            return
        region = (key >= values[start]) & (key <= values[end - 1])
        if too_many(log, Partition((), region.astype(int))).any():
            return  # the logged arm decides what is in it, as in a file sorted by arm
        inside, own = region[weighed.sample], weighed.weights[region]
        rare = own[own > caps[inside].max()]
        if len(rare) >= ENOUGH_SEEN:  # the weights are larger here, so look again with a higher cap
            caps[inside] = rare.sum() / effective_size(rare)
        else:
            is_open[inside] = False
            yield region


def _by_leftovers(log: BanditLog, weighed: Weighed, usual: float) -> BlindSpot:
    """The most of the policy's least likely decisions that would not be expected in a few rows."""
    sample, weights = log.take(weighed.sample), weighed.weights[weighed.sample]
    ceilings = _ceilings(sample)
    for rows, leftover in _evenly_shared(sample, weights, usual):
        favourites = weighed.favourites[weighed.sample[rows]]
        ceilings[rows, favourites] = np.minimum(ceilings[rows, favourites], leftover)
    is_rare = (weighed.probabilities > 0) & (ceilings < 1 / (RARE * usual))
    levels, cells, counts = np.unique(ceilings[is_rare], return_inverse=True, return_counts=True)
    is_blind = (levels * counts).cumsum() * len(log) / len(sample) <= ENOUGH_EXPECTED
    fraction = float(weighed.probabilities[is_rare][is_blind[cells]].sum() / len(sample))
    # Some decisions are always the least likely. They matter once they could move an estimate by
    # the largest standard error that the usual rows can have.
    if fraction <= 0.5 / np.sqrt(effective_size(np.minimum(weighed.weights, usual))):
        return BlindSpot(0.0, "")
    most = round(float(levels[is_blind].max()), 9)
    probability = f"a probability of at most {most:.2g}" if most else "no probability"
    return BlindSpot(fraction, f"given {probability} by the logger")


def _ceilings(log: BanditLog) -> Float[np.ndarray, "n arms"]:
    """The most that each arm's propensity can have been in each row.

    Rows with the same context pool what they know, unless the logger changed or saw more.
    """
    propensities = propensities_of(log)
    menus = [] if log.menus is None else [log.menus.marks]
    columns = map(pd.util.hash_array, [*log.numbers.T, *log.codes.T, *menus])
    hashes = reduce(lambda a, b: pd.util.hash_array(a) ^ b, columns, np.zeros(len(log), np.uint64))
    pooled = [pd.factorize(hashes)[0]] if log.arm_table is None else []
    for groups in (*pooled, np.arange(len(log))):
        known = np.zeros((groups.max() + 1, len(log.arms)))
        known[groups, log.actions] = propensities
        leftover = 1 - known.sum(axis=1, keepdims=True)
        is_steady = np.allclose(known[groups, log.actions], propensities, rtol=ROUNDING, atol=0)
        if is_steady and leftover.min() > -ROUNDING:
            break
    return np.where(known > 0, known, np.maximum(leftover, 0))[groups]


def _evenly_shared(
    log: BanditLog, weights: PerRow, usual: float
) -> Iterator[tuple[np.ndarray, float]]:
    """Rows whose propensity is that of all arms but the policy's, and what it leaves for that one.

    No row says what the other arms had. So this needs one propensity to recur in rows that lack
    weight, and the other rows not to make up for them.
    """
    propensities, capped = propensities_of(log), np.minimum(weights, usual)
    values, counts = np.unique(propensities, return_counts=True)
    for value in values[counts >= max(COMMON * len(log), RARE * usual)]:
        rows = propensities == value
        leftover = 1 - (menu_sizes(log)[rows].min() - 1) * value
        if leftover > -ROUNDING and weights[rows].mean() < SHORT:
            rest = capped[~rows] - 1
            if rest.sum() <= 3 * np.linalg.norm(rest):
                yield np.flatnonzero(rows), max(leftover, 0)
