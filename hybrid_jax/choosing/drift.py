"""When the rewards of a log last changed, by a test of a fit's residuals before and after."""

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from hybrid_jax.maths.residuals import EXACT, FALSE_ALARMS, p_value
from hybrid_jax.maths.standardiser import standard_scores

# Where a change is looked for, as fractions of the rows. Recent ones matter most.
CUTS = np.r_[np.arange(1, 20) / 20, 1 - 0.025 / 2.0 ** np.arange(3)]
FEWEST_ROWS = 15  # on each side
LEAST_NOISE = 0.25  # of any arm, as a fraction of the variance of all errors
MOST_ENTRIES = 200_000  # arms × slopes


def change_point(
    features: Float[np.ndarray, "n d"], arms: Int[np.ndarray, " n"], errors: Float[np.ndarray, " n"]
) -> int:
    """The first of these rows, in order of time, after the clearest change. With none, 0.

    Each arm's mean error is tested alone, and with the others'. So is each of its slopes.

    >>> errors, arms = np.repeat([1.0, -3.0], [300, 100]), np.zeros(400, int)
    >>> change_point(np.zeros((400, 0)), arms, errors)
    300
    """
    cuts, (_, arms) = np.unique((CUTS * len(arms)).round()), np.unique(arms, return_inverse=True)
    cuts = cuts[(cuts >= FEWEST_ROWS) & (cuts <= len(arms) - FEWEST_ROWS)].astype(int)
    if not len(cuts) or errors.var() < EXACT:
        return 0
    scores, n_arms = standard_scores(features)[1], arms.max() + 1
    scores = np.c_[
        np.ones(len(arms)),
        scores if scores.size and n_arms * scores.shape[1] <= MOST_ENTRIES else scores[:, :0],
    ]
    cells = cuts.searchsorted(np.arange(len(arms)), "right") * n_arms + arms
    members = sparse.csr_array(
        (np.ones(len(arms)), (cells, np.arange(len(arms)))), ((len(cuts) + 1) * n_arms, len(arms))
    )

    def sides(terms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Sums over [cuts, scores, arms] of the rows before each cut, and of those after it."""
        sums = (members @ terms).reshape(len(cuts) + 1, n_arms, -1).mT.cumsum(axis=0)
        return sums[:-1], sums[-1] - sums[:-1]

    terms, (early, late) = errors[:, None] * scores, sides(scores**2)
    later = late / np.maximum(early + late, 1e-300)
    (before, after), squares = sides(terms), sides(terms**2)
    contrast = later * before - (1 - later) * after
    own = later**2 * squares[0] + (1 - later) ** 2 * squares[1]
    # An arm with no click has tiny errors that follow its contexts, and they are not its noise.
    least = LEAST_NOISE * errors.var() * (early + late)
    usual = later * (1 - later) * np.maximum(squares[0] + squares[1], least)
    # An arm with a few rows on one side would add a degree of freedom, and no evidence.
    is_told = np.minimum(*sides(scores[:, :1])) >= 3
    parts = contrast * is_told, own * is_told, usual * is_told
    alone = n_arms * p_value(*(part[..., None] for part in parts)).min(axis=-1)
    found = np.minimum(p_value(*parts), alone)
    found = np.minimum(found[:, 0], scores.shape[1] * found.min(axis=1))
    if found.min() >= FALSE_ALARMS / (4 * len(cuts)):
        return 0
    strength = (parts[0] ** 2 / np.maximum(np.maximum(own, usual), 1e-20)).sum(axis=-1).max(axis=-1)
    return int(cuts[strength.argmax()])
