"""Programs written against commit 66c3642. `record.py` stored what they gave there."""

import math

import numpy as np

import hybrid_jax as hj

# Features of uneven length, lest rounding decide the first ties, and differently on each CPU.
_random = np.random.RandomState(0)
SHARED = hj.LinearBandit(_random.normal(size=(4, 6, 3)), [0.5, -0.2, 0.1])
DISJOINT = hj.DisjointBandit(_random.normal(size=(5, 2)), _random.normal(size=(3, 2)))
KNOWN = hj.TabularMDP.random(3, 4, 2, seed=1)
NOISY = hj.TabularMDP(
    KNOWN.transitions[0], KNOWN.rewards[0], horizon=4, noise=0.2, terminal=[0, 0, 0, 1]
)

LINEAR_ORACLES = {
    "fixed": hj.LinUCB(beta=1.5, bonus_cap=2.0, ridge=0.5),
    "default": hj.LinUCB(),
    "guarded": hj.LinUCB(beta=1.0, max_bias=0.1),
    "posterior": hj.PosteriorSampling(),
}
TABULAR_ORACLES = {
    "fixed": hj.UCBVI(beta=0.5, bonus_cap=1.0),
    "default": hj.UCBVI(),
    "guarded": hj.UCBVI(beta=0.5, max_bias=0.1),
    "posterior": hj.PosteriorSampling(),
}

RUNS = {
    "shared": (SHARED, list(LINEAR_ORACLES.values()), "float64"),
    "disjoint": (DISJOINT, [LINEAR_ORACLES["fixed"], hj.PosteriorSampling()], "float64"),
    "known": (KNOWN, [TABULAR_ORACLES["fixed"], hj.PosteriorSampling()], "float64"),
    "noisy": (NOISY, [TABULAR_ORACLES["default"], TABULAR_ORACLES["guarded"]], "float64"),
    "float32": (SHARED, LINEAR_ORACLES["fixed"], "float32"),
}


def tied_to_units(oracle):
    """The defaults depended on the data's units, which was wrong. These settings still do."""
    if not oracle.is_scale_free:
        return oracle
    return oracle.replace(**{"ridge": 1.0} if hasattr(oracle, "ridge") else {"bonus_cap": math.inf})


def run(name, change=lambda oracle: oracle, **options):
    env, oracles, dtype = RUNS[name]
    oracles = list(map(change, oracles)) if isinstance(oracles, list) else change(oracles)
    sizes = {"n_offline": 30, "n_online": 1100, "checkpoints": [0, 10, 100, 1000, 1050, 1100]}
    behavior = hj.Boltzmann(math.log(2))
    return hj.run(
        env, oracles, behavior=behavior, trials=2, seed=7, dtype=dtype, **sizes, **options
    )


def play_bandit(learner, shape, seed):
    """Decisions one at a time and in batches. Gives all that the learner answered."""
    random, answers = np.random.RandomState(seed), []
    for size in [1] * 6 + [20, 1, 3]:
        contexts = random.normal(size=(size, *shape))
        arms, chances = learner.act(contexts, epsilon=0.2, return_probability=True)
        safe = learner.recommend(contexts)
        learner.update(contexts, arms, random.normal(size=size), offline=seed == 0)
        answers += [learner.arms.index(arm) for arm in [*arms, *safe]] + chances.tolist()
    return answers + learner.bounds(contexts).to_dataarray().values.ravel().tolist()


def play_episodes(learner, shape, seed):
    """Steps that begin and end in the middle of an episode."""
    random, answers = np.random.RandomState(seed), []
    for time in range(10 * seed, 10 * seed + 10):
        state, following = random.randint(3, size=2).tolist()
        action = learner.act(state, time % 4)
        answers += map(learner.actions.index, [action, learner.recommend(state, time % 4)])
        reward, ends = random.normal(), random.rand() < 0.2
        learner.update(state, action, reward, following, ends, time % 4, offline=seed == 0)
    return answers + learner.bounds().to_dataarray().values.ravel().tolist()


def _bandit(oracle, shared):
    def build(change):
        return hj.Learner(["a", 7, "é"], 2, change(oracle), seed=3, shared=shared)

    return build, play_bandit, (3, 2) if shared else (2,)


def _tabular(oracle, stationary):
    def build(change):
        return hj.TabularLearner(3, ["x", "y"], 4, change(oracle), seed=3, stationary=stationary)

    return build, play_episodes, ()


LEARNERS = {
    **{f"disjoint-{name}": _bandit(each, False) for name, each in LINEAR_ORACLES.items()},
    **{f"shared-{name}": _bandit(each, True) for name, each in LINEAR_ORACLES.items()},
    **{f"stationary-{name}": _tabular(each, True) for name, each in TABULAR_ORACLES.items()},
    **{f"staged-{name}": _tabular(each, False) for name, each in TABULAR_ORACLES.items()},
}


def taught(name, change=lambda oracle: oracle):
    build, play, shape = LEARNERS[name]
    learner = build(change)
    for seed in range(3):
        play(learner, shape, seed)
    return learner


def carry_on(name, learner):
    _, play, shape = LEARNERS[name]
    return play(learner, shape, 3)
