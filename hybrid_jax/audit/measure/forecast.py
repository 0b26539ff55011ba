"""Online regret with and without the log, simulated on models drawn from the fit.

The models come from the posterior, so the real log could have come from any of them. Every trial
"with log" can therefore start from that one log, as a live learner would.
"""

from collections.abc import Iterable
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, PRNGKeyArray

from hybrid_jax.audit import limits
from hybrid_jax.audit.findings import FORECAST_RANGE, STARTS, Forecast, Range
from hybrid_jax.audit.fit.case import Case
from hybrid_jax.core.behaviors import Behavior
from hybrid_jax.core.compiled_agent import make_agent
from hybrid_jax.core.environment import Environment
from hybrid_jax.core.policies import Policy
from hybrid_jax.core.spec import Spec
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.core.wrappers import Wrapper
from hybrid_jax.maths.arrays import Array, lookup
from hybrid_jax.runner.run import run

DTYPE = "float64"  # as in live learners, since one-hot features are collinear
N_CHECKPOINTS = 50


class OneOf(Environment):
    """Models of the same size, stacked along a first axis. Each trial lives in one of them.

    Oracles are told the log's spec, since a drawn model's would give away its range of rewards.
    """

    models: Environment
    told: Spec

    def instance(self, key: PRNGKeyArray) -> Self:
        index = jax.random.randint(key, (), 0, len(jax.tree.leaves(self.models)[0]))
        return self.replace(models=jax.tree.map(lambda x: lookup(x, index)[None], self.models))

    @property
    def spec(self) -> Spec:
        return self.told

    def draw(self, key: PRNGKeyArray, episodes: int) -> object:
        return self._first.draw(key, episodes)

    def play(self, policy: Policy, draw: object) -> tuple[Trajectory, Float[Array, ""]]:
        return self._first.play(policy, draw)

    def follow(self, behavior: Behavior, draw: object, key: PRNGKeyArray) -> Trajectory:
        return self._first.follow(behavior, draw, key)

    def gap(self, policy: Policy) -> Float[Array, ""]:
        """Not measured: a forecast reads regret alone, and the gap would cost as much again."""
        return jnp.zeros(())

    @property
    def _first(self) -> Environment:
        return jax.tree.map(lambda stacked: stacked[0], self.models)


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
    """Draw worlds that could have made this log, and learn in each with the log and without."""
    trials, n_online = limits.forecast_size(
        case.spec.work, case.model_entries, n_online, case.default_online, notes
    )
    if n_online == 0:
        return None
    models = [case.posterior.draw(random) for _ in range(limits.MODELS_PER_TRIAL * trials)]
    result = run(
        OneOf(jax.tree.map(lambda *parts: np.stack(parts), *models), case.spec),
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
