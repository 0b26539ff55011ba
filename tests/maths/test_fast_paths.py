"""Each kernel that `run` compiles, against the plain call that it stands for."""

import jax
import numpy as np
import pytest

from hybrid_jax.core.trial import Streams
from hybrid_jax.maths import linalg, products, threefry
from hybrid_jax.maths.compiler import across_trials, tuned_jit
from hybrid_jax.runner.programs import Batch


def in_run(function, *arguments):
    """`function` for each trial along the first axis, compiled as `run` would compile it."""
    return tuned_jit()(jax.vmap(function))(*arguments)


def draws(source, key):
    keys = source.fold_in(key, 2**32 - 1), source.split(key, 3), source.split(key, 41)
    numbers = source.uniform(key), source.uniform(key, (5, 7)), source.normal(key, (3,))
    assert all(each.dtype == key.dtype for each in keys)
    return *map(jax.random.key_data, keys), *numbers


@pytest.mark.parametrize(
    ("x64", "generator", "partitionable"),
    [
        (False, "threefry2x32", True),
        (True, "threefry2x32", True),
        pytest.param(False, "threefry2x32", False, marks=pytest.mark.slow),
        pytest.param(False, "rbg", True, marks=pytest.mark.slow),
    ],
)
def test_threefry_gives_the_bits_of_jax(x64, generator, partitionable):
    with jax.enable_x64(x64), jax.threefry_partitionable(partitionable):
        keys = jax.random.split(jax.random.key(3, impl=generator), 200)
        ours = in_run(lambda key: draws(threefry, key), keys)
        theirs = jax.jit(jax.vmap(lambda key: draws(jax.random, key)))(keys)
    for own, expected in zip(ours[:-1], theirs, strict=False):
        np.testing.assert_array_equal(own, expected, strict=True)
    np.testing.assert_allclose(ours[-1], theirs[-1], rtol=1e-5)


@pytest.mark.parametrize("partitionable", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_a_batch_holds_the_streams_that_simulate_would_draw(partitionable):
    seed, trial = 2**40 + 5, 2**31 - 2
    with jax.enable_x64(), jax.threefry_partitionable(partitionable):
        streams = Streams.of(jax.random.fold_in(jax.random.key(seed), trial))
        found = Batch.of(seed, [0, trial]).keys[1]
    np.testing.assert_array_equal(found, list(map(jax.random.key_data, streams)))


@pytest.mark.parametrize(("models", "d", "n"), [(1, 1, 2), (1, 6, 9), (4, 3, 1), (2, 67, 65)])
def test_products_are_matrix_products(models, d, n):
    random = np.random.default_rng(0)
    roots, features = random.normal(size=(2, models, d, d)), random.normal(size=(2, d, n))
    matrices = roots @ roots.mT + np.eye(d)
    moved = matrices @ features[:, None]
    form, first = (moved * features[:, None]).sum(axis=2), features[..., 0]
    expected = (
        *(moved, form, form, (moved**2).sum(axis=2), moved[:, 0, :, 0]),
        *(first[..., None] * first[:, None], np.trace(matrices, axis1=2, axis2=3)),
        np.linalg.cholesky(matrices),
    )

    def all_of_them(matrix, columns):
        return (
            products.times(matrix, columns),
            products.quadratic_form(matrix, columns),
            *products.both_forms(matrix, columns),
            products.symmetric_times(matrix[0], columns[:, 0]),
            products.outer(columns[:, 0]),
            *products.row_sums([products.diagonal(matrix)]),
            across_trials(linalg.cholesky, matrix),
        )

    with jax.enable_x64():
        compiled = in_run(all_of_them, matrices, features)
    in_numpy = zip(*map(all_of_them, matrices, features), strict=True)
    for wanted, *found in zip(expected, compiled, in_numpy, strict=True):
        np.testing.assert_allclose(found, [wanted] * 2, rtol=1e-9, atol=1e-11)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize(("weight", "d"), [(-0.3, 70), (0.0, 70), (1.0, 600)])
def test_a_rank_one_change_in_place_is_the_sum_with_an_outer_product(weight, d, order):
    random = np.random.default_rng(0)
    before, vector = random.normal(size=(3, d, d)), random.normal(size=d)
    matrices = before.copy(order)
    products.RankOne(weight, vector).add_to(matrices[1])
    before[1] += weight * np.outer(vector, vector)
    np.testing.assert_allclose(matrices, before, atol=1e-14)
