"""Reading a file of ratings."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from hybrid_jax.files import StrPath

MAX_STARS = 5.0


class Ratings(NamedTuple):
    """Ratings sorted by user and movie. `user` and `movie` index the sorted ids."""

    user: Int[np.ndarray, " ratings"]
    movie: Int[np.ndarray, " ratings"]
    stars: Float[np.ndarray, " ratings"]
    user_ids: Int[np.ndarray, " users"]
    movie_ids: Int[np.ndarray, " movies"]


def read_ratings(path: StrPath) -> Ratings:
    """Read a file in the layout of u.data."""
    users, movies, stars = np.loadtxt(path, usecols=(0, 1, 2), unpack=True)
    order = np.lexsort((movies, users))
    user_ids, user = np.unique(users[order].astype(np.int64), return_inverse=True)
    movie_ids, movie = np.unique(movies[order].astype(np.int64), return_inverse=True)
    return Ratings(user.astype(np.int32), movie.astype(np.int32), stars[order], user_ids, movie_ids)
