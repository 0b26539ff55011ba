"""A run follows the code as it stands, and any JAX."""

import jax
import numpy as np
import pytest

import hybrid_jax as hj
from hybrid_jax.maths import compiler
from tests.runner.counting import Counter, Echo

SCALE = 1.0


def make(key):
    return hj.LinearBandit([[[0.0], [SCALE]]], [1.0])


class Scaled(Echo):
    def gap(self, policy):
        return SCALE * policy.astype(float)


class Level(Counter):
    def policy(self, spec, state, rule):
        return SCALE + 0 * state["seen"]


def metric(env, oracle, state):
    return SCALE


def gap(*components, name="gap", **options):
    return hj.run(*components, n_online=1, trials=1, **options)[name].values.ravel()[-1]


@pytest.mark.parametrize(
    "call",
    [
        lambda: gap(hj.Sampled(make), hj.Uniform()),
        lambda: gap(Scaled(), Counter()),
        lambda: gap(Echo(), Level()),
        lambda: gap(Echo(), Counter(), name="own", metrics={"own": metric}),
        lambda: hj.simulate(Echo(), Level(), jax.random.key(0), n_online=1).gap,
    ],
    ids=["make", "environment", "oracle", "metric", "simulate"],
)
def test_a_global_that_has_grown(call, monkeypatch):
    before = call()
    monkeypatch.setitem(globals(), "SCALE", 10.0)
    assert call() == pytest.approx(10 * before)
    assert before > 0


@pytest.mark.parametrize("option", ["xla_gone_for_good", compiler.PASSES])
def test_an_option_that_xla_refuses_or_ignores_is_left_out(option, monkeypatch):
    kept = {name: value for name, value in compiler.options().items() if name != option}
    monkeypatch.setitem(compiler.CPU_OPTIONS, option, "renamed")
    compiler.options.cache_clear()
    try:
        assert compiler.options() == kept
        assert compiler.tuned_jit()(lambda x: x + 1)(np.int32(1)) == 2
    finally:
        compiler.options.cache_clear()


def test_a_new_learner_follows_the_code_as_it_stands(monkeypatch):
    class Flat(hj.Wrapper):
        def bounds(self, spec, state, context):
            return hj.Bounds.around(jax.numpy.full(2, SCALE), jax.numpy.zeros(2))

    for scale in (1.0, 10.0):
        monkeypatch.setitem(globals(), "SCALE", scale)
        assert (hj.Learner(2, 1, Flat(hj.Uniform())).bounds([0.0])["upper"] == scale).all()
