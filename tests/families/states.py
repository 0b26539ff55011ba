"""Oracle states in NumPy, made from plain rows, so that most tests compile nothing."""

import numpy as np

import hybrid_jax as hj
from hybrid_jax.families.tabular import counts
from hybrid_jax.families.tabular.ucbvi import UCBVIState


def linear_state(oracle, online, log=None):
    """The state of a shared model after `log` and `online`, each (features, rewards)."""
    spec = hj.LinearSpec(1, online[0].shape[1])

    def fit(*parts):
        features, rewards = map(np.concatenate, zip(*parts, strict=True))
        n, state = len(rewards), oracle.init(spec, np)
        steps = hj.Trajectory(features, np.zeros(n, int), rewards, np.ones(n, bool))
        return (oracle.refresh(spec, oracle.absorb(spec, state, steps)) if n else state).pooled

    pooled = fit(online) if log is None else fit(log, online)
    return oracle.init(spec, np)._replace(
        pooled=pooled, online=None if oracle.max_bias is None else fit(online)
    )


def moves(*rows):
    """Steps from rows of (stage, state, action, reward, next state, how often)."""
    table = np.array(rows, float).reshape(-1, 6)
    table = table.repeat(table[:, 5].astype(int), axis=0)
    stage, state, action, _, following, _ = table.astype(int).T
    yes = np.ones(len(table), bool)
    return hj.Trajectory(state, action, table[:, 3], yes, stage, following, ~yes)


def sampled(env, visits, random):
    """Steps of a staged MDP that try each (h, s, a) as often as `visits` says."""
    rows = []
    for place in np.ndindex(visits.shape):
        for following in random.choice(len(env.start), visits[place], p=env.transitions[place]):
            reward = env.rewards[place] + random.uniform(-env.noise, env.noise)
            rows.append((*place, reward, following, 1))
    return moves(*rows)


def tabular_state(oracle, spec, online, log=None):
    alone = counts.absorb(spec, counts.empty(spec, np), online)
    pooled = alone if log is None else counts.absorb(spec, alone, log)
    return UCBVIState(pooled, None if oracle.max_bias is None else alone, None)


def action_bounds(oracle, spec, online, log=None):
    """Lower and upper bounds over [steps, states, actions]."""
    state = tabular_state(oracle, spec, online, log)
    return [oracle.plan(spec, state, rule).action_values for rule in ("pessimism", "optimism")]
