"""How large the slopes and the random effects of a standardised fit are, by marginal likelihood.

This is MacKay's fixed point: a group's variance is its squared coefficients over the number of
them that the data determine. A weight is one over that variance.
"""

from jaxtyping import Bool, Float

from hybrid_jax.families.linear.ridge import Ridge
from hybrid_jax.maths.arrays import Array, Scalar, namespace
from hybrid_jax.maths.products import diagonal

SOLVES = 6
# Each group has one pseudo-coefficient, with this fraction of the variance that it starts from.
PSEUDO_VARIANCE = 0.1
# Effects that stand out from the noise by fewer standard errors are shrunk, by a factor for each.
CLEAR, SHRINKAGE = 2.5, 4.0

# No slope gets more than so many times the variance that it began with.
LOOSEST = 100
# A slope's variance leans on that of all slopes with the weight of so many coefficients.
LEANING = 0.3

Groups = Bool[Array, "2 d+1"]


def groups(varies: Bool[Array, "d"], is_effect: Bool[Array, "d"]) -> Groups:
    """The slopes and the effects. The intercept and features that never varied are in neither."""
    xp = namespace(varies)
    return xp.pad(xp.stack([varies & ~is_effect, is_effect]), ((0, 0), (1, 0)))


def first_weights(groups: Groups) -> Float[Array, "d+1"]:
    """The slopes together, and each effect, are as uncertain as the rewards are spread."""
    return namespace(groups).where(groups[0], groups[0].sum(), 1.0)


def weights(
    stats: Ridge, penalty: Float[Array, "d+1"], groups: Groups, noise: Scalar
) -> Float[Array, "d+1"]:
    xp, first, inverse = namespace(groups), first_weights(groups), stats.inverse
    determined = xp.maximum(groups @ (1 - penalty * diagonal(inverse)).sum(axis=0), 0)
    squares = groups @ (stats.theta**2).sum(axis=0)
    found = (determined + 1) @ groups / (squares @ groups + PSEUDO_VARIANCE / first)
    from_noise = noise * groups[1] @ (diagonal(inverse) - inverse**2 @ penalty).sum(axis=0)
    errors = (squares[1] / xp.maximum(from_noise, 1e-12) - 1) * xp.sqrt(determined[1] / 2)
    factor = SHRINKAGE ** xp.clip(errors - CLEAR, -3, 0)
    return xp.where(groups.any(axis=0), found / xp.where(groups[1], factor, 1), first)


def relevant_weights(
    stats: Ridge,
    penalty: Float[Array, "d+1"],
    first: Float[Array, "d+1"],
    is_slope: Bool[Array, "d+1"],
) -> Float[Array, "d+1"]:
    """Automatic relevance determination: a weight for each slope, shared by all models.

    Each variance leans on that of all slopes together, and that on the one which they began with.
    """
    xp, squares = namespace(penalty), (stats.theta**2).sum(axis=0) * is_slope
    determined = xp.maximum(1 - penalty * diagonal(stats.inverse), 0).sum(axis=0) * is_slope
    usual = (squares @ first + 1) / (determined.sum() + 1) / first
    own = (determined + LEANING) / (squares + LEANING * usual)
    return xp.where(is_slope, xp.maximum(own, first / LOOSEST), first)
