"""Collaborative filtering: predict every user's rating of every movie from the few observed."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from hybrid_jax.paper.movielens.descent import minimise
from hybrid_jax.paper.movielens.ratings import Ratings

RANK = 10
TASTE_RIDGE = 15.0
BIAS_RIDGE = 5.0
STEPS = 60
LEARNING_RATE = 0.15
HELD_OUT_FRACTION = 0.2

# One row for each user, or each movie: its bias, then its taste vector.
Embeddings = tuple[Float[Array, "users 1+rank"], Float[Array, "movies 1+rank"]]
Product = tuple[Float[Array, "users 2+rank"], Float[Array, "movies 2+rank"]]


class Completion(NamedTuple):
    """The completed matrix `users @ movies.T`, which is never formed."""

    users: Float[np.ndarray, "users width"]
    movies: Float[np.ndarray, "movies width"]

    def at(
        self, user: Int[np.ndarray, " n"], movie: Int[np.ndarray, " n"]
    ) -> Float[np.ndarray, " n"]:
        return np.einsum("nk,nk->n", self.users[user], self.movies[movie])


def complete(
    ratings: Ratings, rng: np.random.Generator, train: Bool[np.ndarray, " ratings"] | None = None
) -> Completion:
    """Fit stars ≈ mean + user's bias + movie's bias + pᵀq by ridge-penalised least squares.

    Only the ratings that `train` marks are seen (by default, all). It is a mask rather than a
    subset so that fits to different parts of the same ratings share one compiled program.
    """
    weight = np.ones(len(ratings.stars), bool) if train is None else train
    mean = ratings.stars[weight].mean()
    start = tuple(
        rng.normal(scale=0.1, size=(len(ids), 1 + RANK)).astype(np.float32)
        for ids in (ratings.user_ids, ratings.movie_ids)
    )
    centred = (ratings.stars - mean).astype(np.float32)
    fitted = _fit(start, ratings.user, ratings.movie, centred, weight)
    users, movies = (np.array(side, np.float64) for side in fitted)
    users[:, 0] += mean
    return Completion(users, movies)


def held_out_rmse(ratings: Ratings, rng: np.random.Generator) -> float:
    """The error in stars, on a random fifth of the ratings, of a fit to the rest."""
    count = len(ratings.stars)
    held_out = rng.permutation(count) < HELD_OUT_FRACTION * count
    completion = complete(ratings, rng, train=~held_out)
    predicted = completion.at(ratings.user[held_out], ratings.movie[held_out])
    return float(np.sqrt(np.mean((predicted - ratings.stars[held_out]) ** 2)))


@jax.jit
def _fit(
    start: Embeddings,
    user: Int[Array, " ratings"],
    movie: Int[Array, " ratings"],
    centred: Float[Array, " ratings"],
    weight: Bool[Array, " ratings"],
) -> Product:
    ridge = np.array([BIAS_RIDGE] + [TASTE_RIDGE] * RANK, np.float32)

    def loss(embeddings: Embeddings) -> Float[Array, ""]:
        users, movies = _as_product(embeddings)
        predicted = (users[user] * movies[movie]).sum(axis=1)
        penalty = sum((ridge * side**2).sum() for side in embeddings)
        return (weight * (predicted - centred) ** 2).sum() + penalty

    return _as_product(minimise(loss, start, steps=STEPS, learning_rate=LEARNING_RATE))


def _as_product(embeddings: Embeddings) -> Product:
    """Put a 1 opposite each bias, so that a prediction is a single inner product."""
    users, movies = embeddings
    return jnp.insert(users, 1, 1.0, axis=1), jnp.insert(movies, 0, 1.0, axis=1)
