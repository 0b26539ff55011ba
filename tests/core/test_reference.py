"""In float64 and on the same draws, `hj.run` does what a plain NumPy loop does."""

import numpy as np
import pytest

import hybrid_jax as hj
from tests.core import plain
from tests.core.telltale import TellingDisjoint, TellingLinear, TellingMDP, logged, online_draws

SEED, TRIAL, N_OFFLINE, BEHAVIOR, BETA = 7, 1, 30, hj.Boltzmann(1.5), 1.3
# Past the end of the first block, where the fit is refitted.
EPISODES = 1100


def compiled(env, oracle, rule):
    """What each episode adds to the regret, and the gap before the first and after each."""
    result = hj.run(
        env,
        oracle,
        behavior=BEHAVIOR,
        n_offline=N_OFFLINE,
        n_online=EPISODES,
        trials=4,
        seed=SEED,
        explore=rule,
        checkpoints=range(EPISODES + 1),
        dtype="float64",
    )
    trial = result.isel(trial=TRIAL).squeeze()
    return np.diff(trial["regret"]), trial["gap"].values


def plain_bandit(env, offers, means, agent, rule):
    log, losses = logged(env, BEHAVIOR, SEED, TRIAL, N_OFFLINE), means.max(axis=1)[:, None] - means
    for phi, arm, reward in zip(log.observation, log.action, log.reward, strict=True):
        agent.add(phi[0], arm[0], reward[0])

    def gap():
        return np.mean([losses[x, agent.choose(o, "pessimism")] for x, o in enumerate(offers)])

    arms, regrets, gaps = [], [], [gap()]
    for context, noise in zip(*online_draws(env, SEED, TRIAL, EPISODES), strict=True):
        arm = agent.choose(offers[context], rule)
        agent.add(offers[context, arm], arm, means[context, arm] + noise)
        arms.append(arm)
        regrets.append(losses[context, arm])
        gaps.append(gap())
    return arms, regrets, gaps


def after_the_log(env):
    known, least = None if env.noise else env.rewards, env.rewards.min() - env.noise
    agent = plain.PlainUCBVI(env.rewards.shape, BETA, cap=1, known=known, least=least)
    log = logged(env, BEHAVIOR, SEED, TRIAL, N_OFFLINE)
    columns = log.stage, log.observation, log.action, log.reward, log.next_observation
    for step in zip(*map(np.ravel, columns), strict=True):
        agent.add(*step)
    return agent


def plain_mdp(env):
    agent, model = after_the_log(env), (env.transitions, env.rewards, env.start)

    def shortfall(policy):
        return plain.value(*model) - plain.value(*model, policy)

    uniforms, noises = online_draws(env, SEED, TRIAL, EPISODES)
    codes, regrets, gaps = [], [], [shortfall(agent.policy("pessimism"))]
    for episode, uniform in enumerate(uniforms):
        policy, state, code = agent.policy("optimism"), plain.outcome(env.start, uniform[0]), 0
        for step in range(env.horizon):
            pair = step, state, policy[step, state]
            state = plain.outcome(env.transitions[pair], uniform[step + 1])
            noise = 0 if noises is None else noises[episode, step]
            agent.add(*pair, env.rewards[pair] + noise, state)
            code += pair[2] * TellingMDP.BASE**step
        codes.append(code)
        regrets.append(shortfall(policy))
        gaps.append(shortfall(agent.policy("pessimism")))
    return codes, regrets, gaps


def check(run, expected, part):
    """`part` is 0 for an env that tells its actions, and 1 for one that gives its regret."""
    assert len(set(expected[0])) > 2, "too few distinct actions to prove anything"
    np.testing.assert_allclose(run[0], expected[part], rtol=0, atol=1e-10)
    np.testing.assert_allclose(run[1], expected[2], rtol=0, atol=1e-12)


# With more than 16 features, sums are matrix products rather than written out.
@pytest.mark.parametrize(
    ("tells", "d", "rule"),
    [
        (True, 4, "optimism"),
        pytest.param(True, 18, "uncertainty", marks=pytest.mark.slow),
        (False, 4, "optimism"),
    ],
)
def test_shared_linucb(tells, d, rule):
    random = np.random.default_rng(0)
    features, theta = random.normal(size=(3, 9, d)) / d**0.5, random.normal(size=d) / 4
    env = TellingLinear(features, theta, tells=tells)
    agent = plain.PlainLinUCB(9, d, beta=3, cap=1.5, ridge=0.5)
    run = compiled(env, hj.LinUCB(beta=3, bonus_cap=1.5, ridge=0.5), rule)
    expected = plain_bandit(env, features, features @ theta, agent, rule)
    check(run, expected, part=not tells)


@pytest.mark.slow
def test_disjoint_linucb_with_clipped_bounds_breaks_ties_for_the_first_arm():
    random = np.random.default_rng(1)
    contexts, parameters = random.random((4, 3)), random.random((5, 3)) / 2
    env = TellingDisjoint(contexts, parameters)
    agent = plain.PlainLinUCB(5, 3, beta=2, cap=1, clip=(0, 1), disjoint=True)
    offers = np.repeat(contexts[:, None], 5, axis=1)
    run = compiled(env, hj.LinUCB(beta=2, bonus_cap=1, clip=(0, 1)), "optimism")
    check(run, plain_bandit(env, offers, contexts @ parameters.T, agent, "optimism"), part=0)


# With more than 6 steps, the horizon is a scan rather than written out.
@pytest.mark.parametrize(
    ("tells", "horizon", "noise"),
    [
        (True, 3, 0),
        pytest.param(True, 8, 0.5, marks=pytest.mark.slow),
        (False, 3, 0),
    ],
)
def test_ucbvi(tells, horizon, noise):
    env = TellingMDP.random(
        horizon, 4, 3, seed=2, start=[0.5, 0, 0.2, 0.3], noise=noise, tells=tells
    )
    run = compiled(env, hj.UCBVI(beta=BETA, bonus_cap=1), "optimism")
    check(run, plain_mdp(env), part=not tells)


@pytest.mark.slow
def test_ucbvi_by_uncertainty_takes_a_best_action_at_every_step():
    # Equal counts make scores that only rounding tells apart, so the reference follows the run.
    env = TellingMDP.random(3, 4, 3, seed=2)
    codes, _ = compiled(env, hj.UCBVI(beta=BETA, bonus_cap=1), "uncertainty")
    agent, (uniforms, _) = after_the_log(env), online_draws(env, SEED, TRIAL, EPISODES)
    for code, uniform in zip(codes.astype(int), uniforms, strict=True):
        scores, state = agent.scores("uncertainty"), plain.outcome(env.start, uniform[0])
        for step in range(env.horizon):
            pair = step, state, code // env.BASE**step % env.BASE
            assert scores[pair] >= scores[step, state].max() - 1e-12
            state = plain.outcome(env.transitions[pair], uniform[step + 1])
            agent.add(*pair, env.rewards[pair], state)
