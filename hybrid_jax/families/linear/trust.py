"""How far to trust a log, and when to test it. All of it works in NumPy and in JAX.

A stale log counts as a smaller one: its sums are multiplied by a fraction, as in a power prior
(Ibrahim and Chen, 2000). Each model's fraction is chosen by how well it predicts the online rows.
"""

from jaxtyping import Bool, Float, Int

from hybrid_jax.families.linear.moments import Moments
from hybrid_jax.maths.arrays import Array, namespace, set_at
from hybrid_jax.maths.compiler import repeat
from hybrid_jax.maths.linalg import cholesky
from hybrid_jax.maths.products import diagonal

# The fractions run from 1 to one at which the log says a tenth as much as the prior.
GRID, FAINTEST = 8, 0.1
# The prior probabilities that no model has changed, that about one has, and that most have.
SOUND, ONE, MOST = 0.9, 0.05, 0.05
# Trusting too much costs far more than trusting too little.
RISK = 0.2
# Decision ⌊k^1.9⌋ is a probe, for k from 2 on: 36 of the first 1,000, and 0.14% of a million.
SPACING = 1.9


def is_probe(decision: Int[Array, "n"]) -> Bool[Array, "n"]:
    """A wrong log can steer a learner to rows that agree with it, so some are chosen without it."""
    before, after = (namespace(decision).floor((decision + x) ** (1 / SPACING)) for x in (0.5, 1.5))
    return (after > before) & (decision > 0)


def likely(
    log: Moments, online: Moments, penalty: Float[Array, "p"], noise: Array, roughness: float
) -> Float[Array, "models"]:
    """For each model, the largest fraction that runs at most the `RISK` of being too large."""
    xp, models = namespace(log), len(log)
    strength = xp.maximum((diagonal(log)[:, :-1] / penalty).max(axis=1), 1)
    grid = (FAINTEST / strength) ** (xp.arange(GRID)[:, None] / (GRID - 1))

    def weigh(i: Array, found: Array) -> Array:
        counted = grid[i][:, None, None] * log
        gain = evidence(counted + online, penalty, noise) - evidence(counted, penalty, noise)
        return set_at(found, xp.arange(GRID)[i][None], gain[None])

    found = repeat(xp, GRID, weigh, xp.zeros((GRID, models)))
    # Where rounding has made the sums indefinite, they say nothing.
    found = xp.nan_to_num((found[1:] - found[0]) / roughness, nan=0.0)
    top = found.max(axis=0)
    stale = top + xp.log(xp.exp(found - top).mean(axis=0))

    changed = xp.asarray([1 / (models + 1), 0.9])[:, None]
    each = xp.logaddexp(xp.log1p(-changed), xp.log(changed) + stale)
    whole = xp.append(each.sum(axis=1), 0) + xp.log(xp.asarray([ONE, MOST, SOUND]))
    posterior = xp.exp(whole - whole.max())
    p_changed = posterior[:2] @ xp.exp(xp.log(changed) + stale - each) / posterior.sum()
    # The posterior probability that the right fraction is each of the grid's, or a smaller one.
    likelihood = xp.exp(found - top)[::-1].cumsum(axis=0)[::-1]
    place = (p_changed * likelihood / likelihood[0] > RISK).sum(axis=0)
    return xp.take_along_axis(grid, place[None], axis=0)[0]


def evidence(sums: Moments, penalty: Float[Array, "p"], noise: Array) -> Float[Array, "models"]:
    """The log marginal likelihood of some rows, but for terms that are linear in their sums."""
    xp = namespace(sums)
    # With a huge last entry, the factor's last row is L⁻¹Σrφ whatever Σr² was.
    root = cholesky(sums + xp.diag(xp.append(penalty, xp.finfo(sums.dtype).max ** 0.5)))
    explained = (root[:, -1, :-1] ** 2).sum(axis=1)
    return explained / (2 * xp.ravel(noise)) - xp.log(diagonal(root)[:, :-1]).sum(axis=1)
