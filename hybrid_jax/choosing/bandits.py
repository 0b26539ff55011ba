"""The default model for a log of decisions, and the rows that still hold."""

import weakref
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy import optimize, special

from hybrid_jax.choosing.drift import change_point
from hybrid_jax.core.oracle import Oracle
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.data import row_order
from hybrid_jax.data.bandit_log import BanditLog
from hybrid_jax.families.kernel.kernel_ucb import KernelUCB
from hybrid_jax.families.linear.composed import Composed
from hybrid_jax.families.linear.linucb import LinUCB
from hybrid_jax.families.linear.spec import LinearSpec
from hybrid_jax.families.logistic.logistic_ucb import LogisticUCB
from hybrid_jax.maths.standardiser import standard_scores
from hybrid_jax.oracles.posterior_sampling import PosteriorSampling

#: Simplest first. Each comes with the spread of its draws: a model with more freedom has a wider
#: posterior than its errors call for.
MODELS: dict[str, tuple[Composed, float]] = {
    "logistic": (LogisticUCB(select_features=True), 0.3),
    "linear": (LinUCB(select_features=True), 0.5),
    "kernel": (KernelUCB(), 0.2),
}
# A smaller log gets the simplest model, and draws from its whole posterior.
FEWEST_ROWS = 200
# Models are compared on so many rows, and rows × features², at most.
MOST_ROWS, MOST_WORK = 20_000, 2e9
# A kernel is tried up to so much work in a step, and if each arm's model has so many rows, and so
# many rewards besides the commonest.
MOST_KERNEL_WORK, KERNEL_ROWS, KERNEL_CLICKS = 6e6, 15, 3
STANDARD_ERRORS = 2
# A kernel is fitted in full only if one with few landmarks gains a little: so many standard
# errors, or such a fraction of the squared error.
TRIAL_LANDMARKS, TRIAL_ERRORS, TRIAL_GAIN = 48, 0.5, 0.01
MOST_CHANGES = 4

Errors = Float[np.ndarray, " rows"]


class ModelChoice(NamedTuple):
    """A model for a log.

    Attributes:
        errors: The root mean squared leave-one-out error of each model that was tried.
        rows: Those since the rewards last changed, in an order that their contents decide.
        drifts: Whether the rewards change even among those.
    """

    name: str
    oracle: Oracle
    errors: dict[str, float]
    rows: Int[np.ndarray, " recent"]
    drifts: bool


_made: weakref.WeakKeyDictionary[BanditLog, ModelChoice] = weakref.WeakKeyDictionary()


def choose_model(log: BanditLog) -> ModelChoice:
    """The simplest model, unless another is clearly better. No seed or order has a say."""
    if log not in _made:
        _made[log] = _choice(log)
    return _made[log]


def default_oracle(name: str = "linear", n_rows: int = 0) -> Oracle:
    """Draws spread a batch of like rows over the arms, and online rows test the log."""
    model, spread = MODELS[name]
    return PosteriorSampling(
        model=model.replace(max_bias="learn"), spread=spread if n_rows >= FEWEST_ROWS else 1.0
    )


def change_notice(log: BanditLog, kept: int) -> str:
    order = "in time" if log.times is not None else "in the order of its rows"
    advice = "" if log.times is not None else ". If that is not the order of time, pass time="
    return (
        f"the log's rewards change {order}, and only the last {kept:,} of its {len(log):,} rows "
        f"are like the latest{advice}"
    )


def _choice(log: BanditLog) -> ModelChoice:
    spec, rows, changes = LinearSpec.of_log(log), row_order.in_time(log), 0
    is_clicks = np.array_equal(np.unique(log.rewards), [0, 1])
    most = int(np.clip(MOST_WORK / spec.n_features**2, 2000, MOST_ROWS))
    while True:
        recent = log if not changes and log.times is None else log.take(rows)
        order = row_order.shuffled(recent)
        sample = recent.take(order[:most])
        name, errors = _compared(spec, sample, is_clicks)
        change = 0
        if errors and row_order.tells_time(recent):
            timed = np.argsort(order[:most])
            features, arms = sample.features(timed), sample.actions[timed]
            change = change_point(features, arms, errors[name][timed] / sample.rewards.std())
            change = change and order[timed[change]]
        if not change or changes == MOST_CHANGES:
            break
        rows, changes = rows[change:], changes + 1
    oracle = default_oracle(name, len(rows))
    typical = {name: float(np.mean(own**2) ** 0.5) for name, own in errors.items()}
    return ModelChoice(name, oracle, typical if len(typical) > 1 else {}, rows[order], bool(change))


def _compared(spec: LinearSpec, log: BanditLog, is_clicks: bool) -> tuple[str, dict[str, Errors]]:
    best = "logistic" if is_clicks else "linear"
    if len(log) < 2 or np.ptp(log.rewards) == 0:
        return best, {}
    steps = Trajectory.pulls(log.pulled(slice(None)), log.actions, log.rewards)
    errors = {best: _left_out(MODELS[best][0], spec, steps)}

    for name in _rivals(spec, steps, is_clicks):
        if name == "kernel":
            errors[name], wins = _kernel_errors(spec, steps, errors[best], is_clicks)
        else:
            errors[name] = _left_out(MODELS[name][0], spec, steps)
            wins = _gains(errors[best], errors[name], log.rewards, STANDARD_ERRORS)
        best = name if wins else best
    return best, errors


def _kernel_errors(
    spec: LinearSpec, steps: Trajectory, usual: Errors, is_clicks: bool
) -> tuple[Errors, bool]:
    """And whether they win. The full kernel is fitted only if a small one shows promise."""
    model, rewards = MODELS["kernel"][0], steps.reward

    def errors_of(kernel: Composed) -> Errors:
        found = _left_out(kernel, spec, steps)
        # Clicks are compared after a sigmoid, which the logistic model has and a kernel lacks.
        return _through_sigmoid(found, rewards) if is_clicks else found

    # Scaling could make it a constant, which must not pass for a gain.
    usual = min(usual, rewards - rewards.mean(), key=np.linalg.norm)
    found = errors_of(model.replace(landmarks=TRIAL_LANDMARKS))
    is_less = found @ found < (1 - TRIAL_GAIN) * usual @ usual
    if not (is_less or _gains(usual, found, rewards, TRIAL_ERRORS)):
        return found, False
    found = errors_of(model)
    return found, _gains(usual, found, rewards, STANDARD_ERRORS)


def _gains(usual: Errors, found: Errors, rewards: Errors, standard_errors: float) -> bool:
    saved = usual**2 - found**2
    least = standard_errors * saved.std() / len(saved) ** 0.5 + 1e-4 * rewards.var()
    return bool(saved.mean() > least)


def _rivals(spec: LinearSpec, steps: Trajectory, is_clicks: bool) -> Iterator[str]:
    if len(steps.reward) >= FEWEST_ROWS and np.ptp(steps.observation, axis=0).any():
        if is_clicks:
            yield "linear"
        n_rows = len(steps.reward)
        unusual = n_rows - np.unique(steps.reward, return_counts=True)[1].max()
        has_rows = min(n_rows / KERNEL_ROWS, unusual / KERNEL_CLICKS) >= spec.n_models
        if has_rows and MODELS["kernel"][0].step_work(spec) <= MOST_KERNEL_WORK:
            yield "kernel"


def _left_out(model: Composed, spec: LinearSpec, steps: Trajectory) -> Errors:
    fit = model.fit
    with np.errstate(under="ignore"):
        return fit.left_out_errors(fit.refit(fit.absorb(fit.init(spec, np), steps)), steps)


def _through_sigmoid(errors: Errors, clicks: Errors) -> Errors:
    """The errors after Platt's scaling, if they are less. That changes no choice of arm."""
    estimates = np.c_[np.ones(len(clicks)), standard_scores((clicks - errors)[:, None])[1]]

    def left(theta: np.ndarray) -> Errors:
        return clicks - special.expit(estimates @ theta)

    found = optimize.least_squares(left, np.zeros(estimates.shape[1]), max_nfev=30)
    # Leaving a click out lowers its estimate, so a falling slope would only find that.
    scaled = found.fun if found.x[-1] > 0 else clicks - clicks.mean()
    return min(errors, scaled, key=np.linalg.norm)
