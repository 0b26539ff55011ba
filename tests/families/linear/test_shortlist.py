"""`run` works out few widths where arms are many. `simulate` works out all of them."""

import jax
import numpy as np
import pytest

import hybrid_jax as hj

N_ONLINE = 300
WIDE = hj.LinearBandit.random(4, 640, 40)


def assert_same_choices(env, oracle, **options):
    options |= {"n_online": N_ONLINE}
    result = hj.run(
        env, oracle, trials=1, checkpoints=range(N_ONLINE + 1), dtype="float64", **options
    )
    with jax.enable_x64():
        plain = hj.simulate(env, oracle, jax.random.fold_in(jax.random.key(0), 0), **options)
    # Every arm has its own loss, so equal regrets in every episode mean equal choices.
    np.testing.assert_allclose(result["regret"].squeeze()[1:], plain.regret, rtol=1e-12)
    np.testing.assert_allclose(result["gap"].squeeze()[-1], plain.gap, rtol=1e-12)
    assert len(np.unique(np.diff(plain.regret).round(9))) > 10


def uneven(env):
    """Features of one length would tie in the first episode, and leave the choice to rounding."""
    lengths = np.random.default_rng(0).uniform(0.8, 1, (*env.features.shape[:2], 1))
    return env.replace(features=lengths * env.features)


def test_the_choices_are_those_of_the_plain_form():
    assert_same_choices(uneven(WIDE), hj.LinUCB(beta=2.0))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("oracle", "options"),
    [
        (hj.LinUCB(beta=2.0, bonus_cap=1.0, clip=(0, 1.5)), {"n_offline": 50}),
        (hj.LinUCB(beta=1.0), {"explore": "uncertainty"}),
        (hj.LinUCB(), {}),
        (hj.KernelUCB(landmarks=8), {}),
    ],
    ids=repr,
)
def test_they_are_with_caps_logs_and_refits_too(oracle, options):
    assert_same_choices(uneven(WIDE), oracle, **options)


@pytest.mark.slow
def test_a_subclass_whose_widths_grow_is_played_in_full():
    class Doubting(hj.LinUCB):
        def update(self, spec, state, trajectory):
            fit = super().update(spec, state, trajectory).pooled
            return state._replace(pooled=fit._replace(inverse=1.02 * fit.inverse))

    assert_same_choices(uneven(WIDE), Doubting(beta=1.0))
