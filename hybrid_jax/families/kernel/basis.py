"""Nyström features of a Matérn kernel on ranks. All of it works in NumPy and in JAX.

Ranks need no units, tame long tails, and put a category's levels half of a column's range apart.
"""

from types import ModuleType
from typing import NamedTuple, Self

from jaxtyping import Float, Int

from hybrid_jax.maths.arrays import Array, namespace, overlay
from hybrid_jax.maths.compiler import repeat
from hybrid_jax.maths.linalg import inverse_cholesky
from hybrid_jax.maths.products import times_vector
from hybrid_jax.maths.standardiser import rounding

BINS, POOLED, NEAREST, ROUNDS = 16, 5, 3, 3
# Landmarks may repeat. This keeps their kernel matrix positive definite even in float32.
JITTER = 1e-3

Points = Float[Array, "rows d"]


class Basis(NamedTuple):
    """k(x, y) = (1 + r)·e⁻ʳ, where r is the distance between the two rows' `scale` × ranks.

    Attributes:
        quantiles: Of each column. A rank runs from 0 to 1, in straight lines between them.
        landmarks: As ranks.
        whitening: The inverse of the Cholesky factor of the landmarks' kernel matrix.
    """

    quantiles: Float[Array, "bins+1 d"]
    scale: Float[Array, "d"]
    landmarks: Float[Array, "m d"]
    whitening: Float[Array, "m m"]

    @classmethod
    def blank(cls, d: int, m: int, xp: ModuleType) -> Self:
        """All of its features are 0."""
        return cls(xp.zeros((BINS + 1, d)), xp.zeros(d), xp.zeros((m, d)), xp.zeros((m, m)))

    def placed(self, rows: Points, count: Int[Array, ""]) -> Self:
        """With its quantiles and landmarks from the first `count` rows. It still needs `scaled`.

        Each is the mean of several rows, so that a saved basis gives away no row's values.
        """
        xp, m, places = namespace(rows), len(self.landmarks), namespace(rows).arange(len(rows))
        ordered = xp.sort(xp.where(places[:, None] < count, rows, xp.inf), axis=0)
        firsts = xp.arange(BINS + 1) * (count - POOLED) // BINS
        basis = self._replace(quantiles=ordered[firsts[:, None] + xp.arange(POOLED)].mean(axis=1))
        ranks, valid = basis.ranks(rows), places < count

        def centred(_: Array, landmarks: Array) -> Array:
            """A step of k-means, in which a landmark also takes the few rows nearest to it."""
            apart = xp.vecdot(ranks, ranks) + xp.vecdot(landmarks, landmarks)[:, None]
            # Of rows that are equally near, rounding must not decide which are taken.
            apart = (apart - 2 * landmarks @ ranks.T).round(4)
            is_own = xp.arange(m)[:, None] == apart.argmin(axis=0)
            apart = xp.where(valid, apart, xp.inf)
            is_near = apart <= xp.partition(apart, NEAREST - 1, axis=1)[:, NEAREST - 1, None]
            members = 1.0 * (valid & (is_own | is_near))
            return members @ ranks / members.sum(axis=1, keepdims=True)

        return basis._replace(
            landmarks=repeat(xp, ROUNDS, centred, ranks[xp.arange(m) * count // m])
        )

    def scaled(self, relevance: Float[Array, "d"], reach: Array) -> Self:
        """With columns stretched by their relevance, and landmarks about `reach` apart."""
        xp = namespace(self.landmarks)
        square = 2 * relevance**2 @ self.landmarks.var(axis=0)
        basis = self._replace(scale=relevance * reach / xp.sqrt(xp.where(square > 1e-9, square, 1)))
        kernel = matern(basis.distances(self.landmarks)) + JITTER * xp.eye(len(self.landmarks))
        return basis._replace(whitening=inverse_cholesky(kernel))

    def enlarged(self, d: int) -> Self:
        """With more columns, which have been 0 so far, and are as relevant as the average one."""
        xp, m = namespace(self.scale), len(self.landmarks)
        scale, middle = xp.full(d, self.scale.mean()), xp.full((m, d), 0.5)
        larger = type(self)(xp.zeros((BINS + 1, d)), scale, middle, self.whitening)
        return type(self)(*map(overlay, larger, self))

    def ranks(self, rows: Points) -> Points:
        xp, low = namespace(rows, self.quantiles), self.quantiles[:-1]
        past, width = rows[:, None] - low, self.quantiles[1:] - low
        tolerance = rounding(low) + xp.finfo(low.dtype).tiny
        # Values that tie share the middle of their ranks.
        step = (1 + xp.sign(past) * (abs(past) > tolerance)) / 2
        ramp = xp.clip(past, 0, width) / xp.where(width > tolerance, width, 1)
        return xp.where(width > tolerance, ramp, step).mean(axis=1)

    def distances(self, ranks: Points) -> Float[Array, "rows m"]:
        xp = namespace(ranks, self.scale)
        a, b = ((each - 0.5) * self.scale for each in (ranks, self.landmarks))
        return xp.sqrt(xp.maximum(xp.vecdot(a, a)[:, None] + xp.vecdot(b, b) - 2 * a @ b.T, 0))

    def features(self, rows: Points) -> Float[Array, "rows m+d"]:
        """ψ, whose products ψ(x)·ψ(y) are nearly k(x, y), and then the rows themselves."""
        kernel = matern(self.distances(self.ranks(rows)))
        whitening = self.whitening
        psi = times_vector(whitening, kernel[0])[None] if len(rows) == 1 else kernel @ whitening.T
        return namespace(psi).concatenate([psi, rows], axis=1)

    def slopes(self, rows: Points, theta: Float[Array, "rows m"]) -> Points:
        """The gradient of each row's θ·ψ, in ranks."""
        ranks = self.ranks(rows)
        pull = (theta @ self.whitening) * namespace(ranks).exp(-self.distances(ranks))
        return (pull @ self.landmarks - pull.sum(axis=1, keepdims=True) * ranks) * self.scale**2


def matern(distance: Array) -> Array:
    return (1 + distance) * namespace(distance).exp(-distance)
