import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hybrid_jax.paper.movielens.completion import complete, held_out_rmse
from hybrid_jax.paper.movielens.factors import movielens_factors
from hybrid_jax.paper.movielens.nonnegative import factorise, squared_distance
from hybrid_jax.paper.movielens.ratings import read_ratings


@pytest.mark.slow
def test_completion_predicts_the_entries_it_never_saw(u_data, true_stars):
    ratings = read_ratings(u_data)
    completion = complete(ratings, np.random.default_rng(0))
    unseen = np.ones(true_stars.shape, bool)
    unseen[ratings.user, ratings.movie] = False
    error = (completion.users @ completion.movies.T - true_stars)[unseen]
    assert np.sqrt(np.mean(error**2)) < 0.3  # biases alone leave 1


def test_held_out_ratings_do_not_reach_the_fit(u_data):
    ratings = read_ratings(u_data)
    train = np.arange(len(ratings.stars)) % 5 > 0
    altered = ratings._replace(stars=np.where(train, ratings.stars, 1.0))
    first, second = (complete(r, np.random.default_rng(0), train) for r in (ratings, altered))
    np.testing.assert_array_equal(first.users, second.users)


def test_pure_noise_cannot_be_predicted(u_data):
    ratings, rng = read_ratings(u_data), np.random.default_rng(0)
    noise = ratings._replace(stars=rng.choice([1.0, 5.0], len(ratings.stars)))
    assert held_out_rmse(noise, rng) > 2  # its standard deviation; the training error is below


@given(st.integers(0, 2**32))
def test_gram_form_equals_the_dense_distance(seed):
    rng = np.random.default_rng(seed)
    left, right, w, h = (rng.normal(size=shape) for shape in [(7, 4), (9, 4), (7, 3), (9, 3)])
    dense = ((left @ right.T - w @ h.T) ** 2).sum()
    assert squared_distance((w, h), left, right) == pytest.approx(dense, rel=1e-4)


def test_factorise_recovers_a_non_negative_product():
    rng = np.random.default_rng(0)
    left, right = rng.random((150, 3)), rng.random((60, 3))
    # The same product, from sides of mixed sign.
    rotation = np.linalg.qr(rng.normal(size=(12, 12)))[0][:3]
    w, h = factorise(left @ rotation, right @ rotation, 3, rng)
    assert min(w.min(), h.min()) >= 0
    np.testing.assert_allclose(w @ h.T, left @ right.T, atol=0.01)


def test_mean_rewards_follow_the_stars_of_the_movies_named(u_data, true_stars):
    factors = movielens_factors(u_data)
    assert factors.contexts.shape == (150, 3)
    assert factors.arm_parameters.shape == (20, 3)
    assert factors.contexts.dtype == factors.arm_parameters.dtype == np.float64
    assert len(set(factors.movie_ids)) == 20
    assert factors.n_ratings == len(u_data.read_text().splitlines())
    error = factors.contexts @ factors.arm_parameters.T - true_stars[:, factors.movie_ids // 7] / 5
    assert np.sqrt(np.mean(error**2)) < 0.3 / 5


def test_the_seed_decides_the_instance(u_data):
    first, again, other = (movielens_factors(u_data, seed=seed) for seed in (3, 3, 4))
    np.testing.assert_array_equal(first.arm_parameters, again.arm_parameters)
    assert set(first.movie_ids) != set(other.movie_ids)


def test_too_few_movies_or_ratings(u_data, tmp_path):
    with pytest.raises(ValueError, match=r"too few movies: 61 arms.*rates 60"):
        movielens_factors(u_data, n_arms=61)
    (tmp_path / "u.data").write_text("1\t1\t5\t0\n1\t2\t3\t0\n")
    with pytest.raises(ValueError, match="too few ratings: 2"):
        movielens_factors(tmp_path / "u.data", n_arms=2)


@pytest.mark.parametrize("name", ["n_arms", "seed"])
def test_arguments_are_checked_before_any_download(name):
    with pytest.raises(ValueError, match=name):
        movielens_factors(**{name: -1})


@pytest.mark.slow
def test_movielens_100k(outside_file):
    factors = movielens_factors(outside_file("data/ml-100k/u.data"))
    assert (factors.n_ratings, len(factors.contexts)) == (100_000, 943)
    assert factors.rmse <= 0.93
    assert min(factors.contexts.min(), factors.arm_parameters.min()) >= 0
    assert np.linalg.norm(factors.contexts, axis=1).max() == pytest.approx(1)
    assert (factors.contexts @ factors.arm_parameters.T).max() <= 1 + 1e-12


@pytest.mark.slow
def test_movielens_100k_factors_are_near_the_best_of_any_sign(outside_file):
    rng = np.random.default_rng(0)
    users, movies = complete(read_ratings(outside_file("data/ml-100k/u.data")), rng)
    w, h = factorise(users / 5, movies, 3, rng)
    # Eckart–Young: no matrix of rank 3 is closer than the singular values left over.
    singular = np.linalg.svdvals(np.linalg.qr(users / 5).R @ np.linalg.qr(movies).R.T)
    assert ((users @ movies.T / 5 - w @ h.T) ** 2).sum() < 1.01 * (singular[3:] ** 2).sum()
