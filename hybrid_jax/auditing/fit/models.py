"""The choice among the linear, logistic and kernel models, by their errors on held-out rows."""

import warnings
from functools import partial

import numpy as np
from jaxtyping import Float

from hybrid_jax.auditing.findings import Model
from hybrid_jax.auditing.fit.environments import Modelled
from hybrid_jax.core.logs import some_rows
from hybrid_jax.core.oracle import Oracle
from hybrid_jax.data.log import BanditLog
from hybrid_jax.families.kernel.kernel_ucb import KernelUCB
from hybrid_jax.families.linear.linucb import LinUCB
from hybrid_jax.families.linear.spec import LinearSpec
from hybrid_jax.families.logistic.logistic_ucb import LogisticUCB
from hybrid_jax.live.learner import Learner
from hybrid_jax.maths.arrays import chunks

# With half of the usual landmarks, a forecast takes a quarter of the time.
ORACLES: dict[str, Oracle] = {
    "linear": LinUCB(),
    "logistic": LogisticUCB(),
    "kernel": KernelUCB(landmarks=128),
}
FEWEST_ROWS, MOST_ROWS = 100, 20_000  # in each half
MOST_KERNEL_WORK = 4e6
STANDARD_ERRORS = 2


def choose_model(
    spec: LinearSpec, fitted: BanditLog, held: BanditLog, random: np.random.Generator
) -> Model:
    """The simplest that suits the rewards, unless another is clearly better."""
    has_context = fitted.n_features > fitted.has_intercept or fitted.arm_features is not None
    if len(held) < FEWEST_ROWS or not has_context or np.ptp(fitted.rewards) == 0:
        return Model("linear", ORACLES["linear"], {})
    is_clicks = all(np.isin(log.rewards, (0, 1)).all() for log in (fitted, held))
    is_small = ORACLES["kernel"].step_work(spec) <= MOST_KERNEL_WORK
    names = ["logistic"] * is_clicks + ["linear"] + ["kernel"] * is_small
    fitted, held = (log.take(some_rows(len(log), MOST_ROWS, random)) for log in (fitted, held))
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        learners = {name: Learner.from_log(fitted, ORACLES[name]) for name in names}
    squares = {name: (held.rewards - estimates(each, held)) ** 2 for name, each in learners.items()}
    best = names[0]
    for name in names[1:]:
        gains = squares[best] - squares[name]
        least = STANDARD_ERRORS * gains.std() / np.sqrt(len(gains)) + 1e-4 * held.rewards.var()
        best = name if gains.mean() > least else best
    return Model(best, ORACLES[best], {name: float(x.mean() ** 0.5) for name, x in squares.items()})


def estimates(learner: Learner, log: BanditLog) -> Float[np.ndarray, " rows"]:
    """Of each row's own arm."""
    parts = chunks(len(log), learner.agent.row_entries)
    found = np.concatenate([learner.agent.estimates(log.offers(rows)) for rows in parts])
    return found[np.arange(len(log)), log.actions]


def modelled(
    name: str, log: BanditLog, sample: BanditLog, count: int, random: np.random.Generator
) -> Modelled:
    """So many environments over the contexts of a sample, drawn from a model's fit to a log."""
    learner, offers = Learner.from_log(log, ORACLES[name]), sample.offers(slice(None))
    draw = partial(learner.oracle.possible_means, learner.spec, learner.state, offers, random)
    noise = np.sqrt(3 * np.mean((sample.rewards - estimates(learner, sample)) ** 2))
    is_clicks = bool(np.isin(log.rewards, (0, 1)).all())
    return Modelled(
        offers, np.array([draw() for _ in range(count)]), noise, learner.spec, is_clicks
    )
