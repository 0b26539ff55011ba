"""Reading ratings, so that the result depends on them alone and not on how they were saved."""

import os
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from hybrid_jax.data.column_names import ARM
from hybrid_jax.data.tables.cells import Request
from hybrid_jax.data.tables.columns import Need, complete, numbers
from hybrid_jax.data.tables.table import Table, read_table
from hybrid_jax.paper.movielens.locate import ratings_file
from hybrid_jax.support.atomic import StrPath

MAX_STARS = 5.0
MAX_RATINGS = 2_000_000
MAX_ID = 2**53 - 1  # ids pass through float64

# The columns in their usual order, each with what a header may call it.
HEADINGS = {
    "userId": r"user(id)?|uid",
    "movieId": r"(movie|item|film)(id)?|[im]id",
    "rating": r"ratings?|stars|score",
}
LAYOUT = "A row holds a user's id, a movie's id, a rating in stars and, optionally, a time."


class Ratings(NamedTuple):
    """Ratings sorted by user and movie. `user` and `movie` index the sorted ids."""

    user: Int[np.ndarray, " ratings"]
    movie: Int[np.ndarray, " ratings"]
    stars: Float[np.ndarray, " ratings"]
    user_ids: Int[np.ndarray, " users"]
    movie_ids: Int[np.ndarray, " movies"]


def read_ratings(path: StrPath) -> Ratings:
    """Read a `u.data`, `ratings.dat` or `ratings.csv`, or the one in a folder or zip."""
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"ratings must be a path, not {type(path).__name__}")
    with ratings_file(Path(path).expanduser()) as (file, name):
        table = read_table([file], Request(patterns=[ARM], hints=HEADINGS, has_options=False), name)
    users, movies, stars = _read_rows(table)
    user_ids, user = _index(table, "user", users)
    movie_ids, movie = _index(table, "movie", movies)
    order = np.lexsort((movie, user))
    user, movie = user[order], movie[order]
    if len(repeats := np.flatnonzero((np.diff(user) == 0) & (np.diff(movie) == 0))):
        first, again = order[repeats[0] : repeats[0] + 2].tolist()
        raise ValueError(
            f"repeated rating: user {users[first]:.0f} rates movie {movies[first]:.0f} in "
            f"{table.where(first)} and again in {table.where(again)}. Keep one of the two."
        )
    return Ratings(user, movie, stars[order], user_ids, movie_ids)


def _read_rows(table: Table) -> list[Float[np.ndarray, " ratings"]]:
    user, movie, stars = (table.header[place] for place in _find_columns(table))
    if len(table) > MAX_RATINGS:
        raise ValueError(
            f"{table.name} is too large: the limit is {MAX_RATINGS:,} ratings. "
            "Use MovieLens 100K or 1M, or a sample of the users."
        )
    plain_ids = "Write ids as plain digits, with no thousands separator."
    complete(table, [Need(name, True, advice=LAYOUT) for name in (user, movie, stars)])
    return [
        numbers(table, user, plain_ids, digits_only=True),
        numbers(table, movie, plain_ids, digits_only=True),
        numbers(table, stars, LAYOUT, above=0, at_most=MAX_STARS, digits_only=True),
    ]


def _find_columns(table: Table) -> list[int]:
    """By name if the header has all three, otherwise by position unless a name says no."""
    names = [re.sub(r"[\W_]", "", str(name)).lower() for name in table.header]
    matches = [
        [index for index, name in enumerate(names) if re.fullmatch(pattern, name)]
        for pattern in HEADINGS.values()
    ]
    if all(len(found) == 1 for found in matches):
        return [found[0] for found in matches]
    if len(names) in (3, 4) and all(found in ([], [i]) for i, found in enumerate(matches)):
        if not table.has_header:
            table.headings |= dict(zip(table.header, HEADINGS, strict=False))
        return [0, 1, 2]
    columns = list(table.header[:12]) if table.has_header else f"{len(names)} and have no header"
    raise ValueError(
        f"cannot tell where the ratings are in {table.name}: its columns are {columns}. {LAYOUT} "
        f"For any other layout, add a header that names {', '.join(HEADINGS)} once each."
    )


def _index(
    table: Table, kind: str, ids: Float[np.ndarray, " ratings"]
) -> tuple[Int[np.ndarray, " ids"], Int[np.ndarray, " ratings"]]:
    """The different ids in order, and each row's place among them, which closes any gaps."""
    if (bad := (ids != np.floor(ids)) | (ids < 0) | (ids > MAX_ID)).any():
        row = int(bad.argmax())
        raise ValueError(
            f"the {kind}'s id is {ids[row]:.15g} in {table.where(row)}, but must be a whole "
            f"number from 0 to {MAX_ID:,}"
        )
    different, places = np.unique(ids.astype(np.int64), return_inverse=True)
    return different, places.astype(np.int32)
