"""How large the slopes and the random effects of a standardised fit are, by marginal likelihood.

This is MacKay's fixed point: a group's variance is its squared coefficients over the number of
them that the data determine. A weight is one over that variance.
"""

from typing import TYPE_CHECKING

from jaxtyping import Bool, Float

from hybrid_jax.maths.arrays import Array, namespace
from hybrid_jax.maths.products import diagonal

if TYPE_CHECKING:
    from hybrid_jax.families.linear.standard import StandardFit

SOLVES = 4
# Each group has one made-up coefficient, with this share of the variance that it starts from.
MADE_UP = 0.1

Groups = Bool[Array, "2 d+1"]


def groups(varies: Bool[Array, "d"], is_effect: Bool[Array, "d"]) -> Groups:
    """The slopes and the effects. The intercept and features that never varied are in neither."""
    xp = namespace(varies)
    return xp.pad(xp.stack([varies & ~is_effect, is_effect]), ((0, 0), (1, 0)))


def first_weights(groups: Groups) -> Float[Array, "d+1"]:
    """The slopes together, and each effect, are as uncertain as the rewards are spread."""
    return namespace(groups).where(groups[0], groups[0].sum(), 1.0)


def weights(fit: "StandardFit", groups: Groups) -> Float[Array, "d+1"]:
    xp, first = namespace(groups), first_weights(groups)
    determined = groups @ (1 - fit.penalty * diagonal(fit.ridge.inverse)).sum(axis=0)
    squares = groups @ (fit.ridge.theta**2).sum(axis=0)
    found = (xp.maximum(determined, 0) + 1) @ groups / (squares @ groups + MADE_UP / first)
    return xp.where(groups.any(axis=0), found, first)
