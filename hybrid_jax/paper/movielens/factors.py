"""The paper's MovieLens instance, built from raw ratings."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int

from hybrid_jax.maths.disk_cache import keeping_programs
from hybrid_jax.paper.movielens.completion import complete, held_out_rmse
from hybrid_jax.paper.movielens.download import fetch_movielens
from hybrid_jax.paper.movielens.nonnegative import factorise
from hybrid_jax.paper.movielens.ratings import MAX_STARS, read_ratings
from hybrid_jax.support import checks
from hybrid_jax.support.atomic import StrPath

N_FACTORS = 3
MIN_RATINGS = 5  # so that a fifth can be held out


@dataclass(frozen=True, eq=False)
class MovieLensFactors:
    """A disjoint linear bandit, whose mean rewards are `contexts @ arm_parameters.T`.

    Attributes:
        contexts: One row a user, by increasing id. Non-negative, and the longest has length 1.
        arm_parameters: One non-negative row for each movie drawn.
        movie_ids: Those movies' ids in the ratings file.
        rmse: The error of the completion in stars, on a held-out fifth of the ratings.
        n_ratings: How many ratings were read.
    """

    contexts: Float[np.ndarray, "users 3"]
    arm_parameters: Float[np.ndarray, "arms 3"]
    movie_ids: Int[np.ndarray, " arms"]
    rmse: float
    n_ratings: int


def movielens_factors(
    ratings: StrPath | None = None, *, n_arms: int = 20, seed: int = 0
) -> MovieLensFactors:
    """Turn MovieLens ratings into contexts (users) and arm parameters (random movies).

    Collaborative filtering completes the rating matrix R. Then R / 5 ≈ X Hᵀ with three
    non-negative factors: the rows of X are the contexts, and random rows of H the arms. They
    are scaled so that contexts have length at most 1 and mean rewards lie in [0, 1].

    Args:
        ratings: A `u.data`, `ratings.dat` or `ratings.csv`, or a folder or zip that holds one.
            By default, MovieLens 100K is downloaded into the user's cache.
        n_arms: How many movies to draw.
        seed: Decides the held-out ratings, the fits' starting points and the movies.

    Raises:
        DataUnavailableError: No file was given, and the download failed. It is an `OSError`.
        ValueError: The file has a bad row, a repeated rating, or fewer movies than arms.

    >>> import tempfile
    >>> import hybrid_jax as hj
    >>> rows = [(u, m, 1 + u * m % 5, 0) for u in range(1, 13) for m in range(1, 9)]
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     np.savetxt(f"{folder}/ratings.dat", rows, "%d", delimiter="::")
    ...     factors = movielens_factors(folder, n_arms=4)
    >>> hj.DisjointBandit(factors.contexts, factors.arm_parameters).means.shape
    (12, 4)
    """
    n_arms = checks.integer("n_arms", n_arms, minimum=1)
    seed = checks.integer("seed", seed)
    source = fetch_movielens() if ratings is None else ratings
    observed = read_ratings(source)
    n_movies, n_ratings = len(observed.movie_ids), len(observed.stars)
    if n_movies < n_arms:
        raise ValueError(
            f"{source} has too few movies: {n_arms} arms need {n_arms} different movies, and it "
            f"rates {n_movies}"
        )
    if n_ratings < MIN_RATINGS:
        raise ValueError(f"{source} has too few ratings: {n_ratings}, of at least {MIN_RATINGS}")

    split_rng, completion_rng, factor_rng, arm_rng = np.random.default_rng(seed).spawn(4)
    with keeping_programs():
        rmse = held_out_rmse(observed, split_rng)
        completion = complete(observed, completion_rng)
        users, movies = factorise(
            completion.users / MAX_STARS, completion.movies, N_FACTORS, factor_rng
        )
    longest = np.linalg.norm(users, axis=1).max()
    arms = arm_rng.permutation(n_movies)[:n_arms]
    contexts, arm_parameters = users / longest, movies[arms] * longest
    # A generous user's favourite movie can be predicted more than five stars.
    highest = max((contexts @ parameters).max() for parameters in arm_parameters)
    movie_ids = observed.movie_ids[arms]
    movie_ids.flags.writeable = False
    return MovieLensFactors(
        contexts=checks.array("contexts", contexts),
        arm_parameters=checks.array("arm_parameters", arm_parameters / max(highest, 1.0)),
        movie_ids=movie_ids,
        rmse=rmse,
        n_ratings=n_ratings,
    )
