"""Online regret with and without the log, simulated on models drawn from the fit.

The models come from the posterior, so the real log could have come from any of them. Every trial
"with log" can therefore start from that one log, as a live learner would.
"""

from collections.abc import Iterable

import numpy as np

from hybrid_jax.auditing import limits
from hybrid_jax.auditing.findings import FORECAST_RANGE, STARTS, Forecast, Range
from hybrid_jax.auditing.fit.case import Case
from hybrid_jax.core.compiled_agent import make_agent
from hybrid_jax.core.spec import Spec
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.core.wrappers import Wrapper
from hybrid_jax.runner.run import run

DTYPE = "float64"  # as in live learners, since one-hot features are collinear
N_CHECKPOINTS = 50


class Started(Wrapper):
    """An oracle that starts from a given state, so that no trial has to read the log again."""

    state: object

    def init(self, spec: Spec) -> object:
        return self.state


def forecast(
    case: Case,
    n_online: int | None,
    random: np.random.Generator,
    notes: list[str],
    progress: bool | None,
) -> Forecast | None:
    """Draw environments that could have made this log, and learn in each with the log and
    without."""
    trials, n_online = limits.forecast_size(
        case.oracle.step_work(case.spec), case.model_entries, n_online, case.default_online, notes
    )
    if n_online == 0:
        return None
    result = run(
        case.environments(limits.MODELS_PER_TRIAL * trials, random),
        [_started(case, ()), _started(case, case.steps())],
        n_online=n_online,
        trials=trials,
        seed=int(random.integers(2**32)),
        checkpoints=np.round(n_online * np.linspace(0, 1, N_CHECKPOINTS + 1) ** 1.5).tolist(),
        dtype=DTYPE,
        progress=progress,
    )
    regret = result["regret"].isel(behavior=0, n_offline=0, drop=True)
    regret = regret.rename(oracle="start").assign_coords(start=list(STARTS))
    without_log, with_log = (Range.of_draws(x, FORECAST_RANGE) for x in regret.values[..., -1])
    return Forecast(n_online, with_log, without_log, regret)


def _started(case: Case, log: Iterable[Trajectory]) -> Started:
    agent = make_agent(case.oracle, case.spec)
    agent.learn(log, offline=True)
    return Started(case.oracle, agent.state)
