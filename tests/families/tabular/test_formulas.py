"""Every term of the tabular bounds, against the manual's formulas worked out from the rows."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hybrid_jax as hj
from tests.families.states import action_bounds, moves, tabular_state

H, S, A, DELTA = 3, 3, 2, 0.3
RANGE = (-0.5, 2.0)


def rows(random, most):
    """Some pairs are unvisited, some neglected, and some have one outcome alone."""
    visits = random.choice([0, 2, 9, most], (H, S, A))
    places = np.argwhere(visits).repeat(visits[visits > 0], axis=0)
    n, kind = len(places), places.sum(axis=1)
    rewards = np.where(kind % 3, random.uniform(*RANGE, n), 1.5)
    following = np.where(kind % 2, random.integers(S, size=n), 0)
    steps = moves(*zip(*places.T, rewards, following, np.ones(n), strict=True))
    return steps._replace(terminated=random.random(n) < 0.2)


def width(outcomes, extreme, side, evidence):
    room, rate = side * (extreme - outcomes.mean()), evidence / len(outcomes)
    return min(np.roots([1, -rate * room, -2 * rate * outcomes.var()]).max(), room)


def backup(steps, place, future, side, oracle, spec):
    """One pair's bound from one set of rows, and how many of them it has."""
    at_step = steps.stage == place[0]
    here = at_step & (steps.observation == place[1]) & (steps.action == place[2])
    n, known = here.sum(), spec.rewards is not None
    visits = np.bincount((steps.observation * A + steps.action)[at_step], minlength=S * A)
    evidence = np.log(max(2 / DELTA, visits.clip(min=1).mean() / max(n, 1)))
    parts = [] if known else [(steps.reward[here], 0.0, RANGE[side > 0])]
    if future is not None:
        reached = np.where(steps.terminated[here], 0, future[steps.next_observation[here]])
        parts.append((reached, future.mean(), side * max(side * np.append(future, 0))))
    estimate, bonus = spec.rewards[place] if known else 0, 0
    for outcomes, guess, extreme in parts:
        estimate += outcomes.mean() if n else guess
        bonus += width(outcomes, extreme, side, evidence) if n else side * (extreme - guess)
    if oracle.beta is not None:
        bonus = oracle.beta / n**0.5 if n else max(oracle.beta, 1)
    return estimate + side * min(bonus, oracle.bonus_cap or np.inf), n


def plain_bounds(oracle, spec, online, log, side):
    pooled = hj.Trajectory(*map(np.concatenate, zip(log, online, strict=True)))
    values, future = np.zeros((H, S, A)), None
    for h in reversed(range(H)):
        for s, a in np.ndindex(S, A):
            value, n = backup(pooled, (h, s, a), future, side, oracle, spec)
            if (bias := oracle.max_bias) is not None:
                alone, n_online = backup(online, (h, s, a), future, side, oracle, spec)
                span = 0 if future is None else np.ptp(np.append(future, 0))
                reach = bias * (spec.rewards is None) + min(bias, 1) * span
                value = side * min(side * value + (n - n_online) / max(n, 1) * reach, side * alone)
            values[h, s, a] = value if side > 0 else max(value, RANGE[0] * (H - h))
        future = values[h].max(axis=1)
    return values


@pytest.mark.parametrize("known", [False, True])
@pytest.mark.parametrize(
    "options",
    [{}, {"bonus_cap": 0.4}, {"max_bias": 0.1}, {"beta": 0.5}, {"beta": 3, "max_bias": 1.2}],
    ids=str,
)
@given(seed=st.integers(0, 10_000))
def test_the_bounds_are_the_formulas(seed, options, known):
    random, oracle = np.random.default_rng(seed), hj.UCBVI(confidence=1 - DELTA, **options)
    rewards = random.uniform(*RANGE, (H, S, A)) if known else None
    spec = hj.TabularSpec(S, A, H, RANGE, rewards, has_endings=True)
    online, log = rows(random, 20), rows(random, 200)
    expected = [plain_bounds(oracle, spec, online, log, side) for side in (-1, 1)]
    np.testing.assert_allclose(action_bounds(oracle, spec, online, log), expected, atol=1e-6)


def test_uncertainty_adds_up_the_bonuses_to_come():
    spec, steps = hj.TabularSpec(2, 1, 2), moves((0, 0, 0, 0.5, 1, 4), (1, 1, 0, 0.5, 0, 16))
    for oracle, beta in [(hj.UCBVI(beta=2), 2), (hj.UCBVI(), 1)]:
        plan = oracle.plan(spec, tabular_state(oracle, spec, steps), "uncertainty")
        assert plan.action_values[0, :, 0] / beta == pytest.approx([1 / 2 + 1 / 4, 1 + 5 / 8])


def test_a_discounted_lower_bound_is_floored_at_the_worst_return():
    spec = hj.TabularSpec(1, 1, 5, (-1.0, 0.0), stationary=True, discount=0.75)
    oracle = hj.UCBVI(beta=100)
    assert oracle.plan(spec, oracle.init(spec), "pessimism").action_values.item() == -4
    # Above, an unvisited pair is worth its bonus for ever.
    upper = oracle.bounds(spec, oracle.init(spec), None).upper.item()
    # The sweeps stop at a change below 0.01, which leaves at most 0.01·γ/(1 − γ).
    assert upper == pytest.approx(400, abs=0.03)


@pytest.mark.parametrize(("beta", "least"), [(100, 0), (None, 1)])
def test_a_lower_bound_allows_for_an_ending_even_if_every_step_pays(beta, least):
    spec, oracle = hj.TabularSpec(1, 1, 3, (1.0, 2.0), has_endings=True), hj.UCBVI(beta=beta)
    assert (action_bounds(oracle, spec, moves())[0] == least).all()


def test_an_unvisited_pair_has_the_whole_range_at_any_confidence():
    spec, oracle = hj.TabularSpec(1, 1, 1, (-3.0, -1.0)), hj.UCBVI(confidence=0.01)
    assert np.ravel(action_bounds(oracle, spec, moves())).tolist() == [-3, -1]


def test_a_mean_past_the_range_gets_no_negative_bonus():
    steps = moves((0, 0, 0, 1.5, 0, 10))
    assert action_bounds(hj.UCBVI(), hj.TabularSpec(1, 1, 1), steps)[1].item() == 1.5


@pytest.mark.parametrize("origin", [10, 1e9])
def test_the_variance_of_rewards_far_from_0_is_at_most_what_their_range_allows(origin):
    rewards = origin + np.repeat([0.2, 0.6], 50)
    spec = hj.TabularSpec(1, 1, 1, (origin, origin + 1))
    steps = moves(*[(0, 0, 0, reward, 0, 50) for reward in rewards[[0, -1]]])
    like = rewards - origin if origin == 10 else np.repeat([0.0, 1.0], [60, 40])
    upper = action_bounds(hj.UCBVI(confidence=1 - DELTA), spec, steps)[1].item()
    assert upper - origin == pytest.approx(0.4 + width(like, 1, 1, np.log(2 / DELTA)), abs=1e-5)
