"""How far to trust a log whose parameter is θ + δ, where δ ~ N(0, τσ²·I/λ).

Integrating δ out leaves the log as the sums of a smaller one. τ is chosen from a grid by marginal
likelihood. λ is the first entry of θ's penalty. All of it works in NumPy and in JAX.
"""

from jaxtyping import Float

from hybrid_jax.families.linear.ridge import Moments
from hybrid_jax.maths.arrays import Array, Scalar, namespace, set_at
from hybrid_jax.maths.compiler import repeat
from hybrid_jax.maths.linalg import cholesky, solve
from hybrid_jax.maths.products import diagonal

# The grid runs from a bias that the log's own noise would hide to one far larger than θ.
GRID, HIDDEN, LARGEST = 12, 1e-3, 10.0
# The prior chance of no bias. The rest is spread evenly over the grid.
SOUND = 0.5
# Trusting too much costs far more than trusting too little.
QUANTILE = 0.9
# A wrong log can steer a learner to rows that agree with it. So it never counts for more than so
# many times the online rows, which keeps the learner trying what the log cannot tell apart.
LEAD = 3

Penalty = Float[Array, "d"]


def likely_spread(log: Moments, online: Moments, penalty: Penalty, rows: Scalar) -> Scalar:
    """The `QUANTILE` of τ's posterior, or more if the log would pass its `LEAD`."""
    xp, places = namespace(log), namespace(log).arange(GRID)
    least = HIDDEN / xp.maximum(_information(log, penalty), 1)
    first = least / HIDDEN
    grid = xp.where(places > 0, first * (LARGEST / first) ** ((places - 1) / (GRID - 2)), least)

    def weigh(i: Array, found: Array) -> Array:
        value = evidence(log, online, penalty, grid[i], rows)
        return set_at(found, places[i][None], xp.where(xp.isnan(value), -xp.inf, value)[None])

    found = repeat(xp, GRID, weigh, xp.zeros(GRID))
    prior = xp.where(places > 0, (1 - SOUND) / (GRID - 1), SOUND)
    chances = xp.exp(found - found.max()) * prior
    likely = grid[xp.minimum((chances.cumsum() < QUANTILE * chances.sum()).sum(), GRID - 1)]
    tested = LEAD * (_information(online, penalty) + 1)
    return xp.maximum(likely, 1 / tested - first)


def evidence(
    log: Moments, online: Moments, penalty: Penalty, spread: Scalar, rows: Scalar
) -> Scalar:
    """The log marginal likelihood of τ, at the likeliest noise, but for a constant.

    One factorisation of the sums over (δ's features, θ's, reward) gives both of its terms.
    """
    xp, d = namespace(log), len(penalty)
    top = xp.concatenate([log[:, :-1, :-1] * spread, log[:, :-1] * spread**0.5], axis=2)
    bottom = xp.concatenate([top[:, :, d:].mT, log + online], axis=2)
    # A made-up residual keeps the last pivot above rounding.
    floor = 1e-4 * (log + online)[:, -1, -1].mean() + xp.finfo(log.dtype).tiny
    prior = xp.diag(xp.concatenate([xp.full(d, penalty[0]), penalty, floor[None]]))
    pivots = diagonal(cholesky(xp.concatenate([top, bottom], axis=1) + prior))
    return -xp.log(pivots[:, :-1]).sum() - rows / 2 * xp.log((pivots[:, -1] ** 2).sum())


def discounted(log: Moments, penalty: Penalty, spread: Scalar) -> tuple[Moments, Scalar]:
    """The sums that say as much of θ as this log does, and the share of the log that they are."""
    xp = namespace(log)

    def absorbed(spread: Scalar) -> tuple[Moments, Array]:
        precision = penalty[0] / spread
        delta = solve(log[:, :-1, :-1] + precision * xp.eye(len(penalty)), log[:, :-1])
        return log - log[:, :-1].mT @ delta, precision * (delta[..., -1] ** 2).sum(axis=1)

    (kept, _), (free, size), whole = absorbed(spread), absorbed(LARGEST), _information(log, penalty)
    share = xp.where(whole > 0, _information(kept, penalty) / (whole + (whole == 0)), 1).clip(0, 1)
    # The residuals shrink with the rows, or else they would pass for more noise.
    corner = xp.diag(xp.arange(len(penalty) + 1) == len(penalty))
    kept -= corner * ((1 - share) * (free[:, -1, -1] - size))[:, None, None]
    return (kept + kept.mT) / 2, share


def _information(moments: Moments, penalty: Penalty) -> Scalar:
    """How many times as much as λ some rows say of the coefficient that they say most of."""
    return diagonal(moments)[:, :-1].mean(axis=0).max() / penalty[0]
