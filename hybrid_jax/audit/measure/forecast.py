"""Online regret with and without the log, simulated on models drawn from the fit.

The models come from the posterior, so the real log could have come from any of them. Every trial
"with log" can therefore start from that one log, as a live learner would.
"""

from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from hybrid_jax.audit import limits
from hybrid_jax.audit.findings import FORECAST_RANGE, STARTS, Forecast, Range
from hybrid_jax.audit.fit.decisions import Decisions
from hybrid_jax.audit.fit.episodes import Episodes
from hybrid_jax.core.protocols import Behavior, Draw, Environment, Oracle, Rule, State, Trajectory
from hybrid_jax.core.spec import Spec
from hybrid_jax.maths.arrays import lookup
from hybrid_jax.runner.programs import precision
from hybrid_jax.runner.run import run
from hybrid_jax.runner.settings import as_oracle

DTYPE = "float64"  # as in live learners, since one-hot features are collinear
N_CHECKPOINTS = 50


class OneOf(Environment):
    """Models of the same size, stacked along a first axis. Each trial lives in one of them."""

    models: Any

    def instance(self, key: PRNGKeyArray) -> Self:
        index = jax.random.randint(key, (), 0, len(jax.tree.leaves(self.models)[0]))
        return self._with(models=jax.tree.map(lambda part: lookup(part, index)[None], self.models))

    @property
    def spec(self) -> Any:
        return self._first.spec

    def draw(self, key: PRNGKeyArray, episodes: int) -> Draw:
        return self._first.draw(key, episodes)

    def play(self, policy: Any, draw: Draw) -> Any:
        return self._first.play(policy, draw)

    def follow(self, behavior: Behavior, draw: Draw, key: PRNGKeyArray) -> Trajectory:
        return self._first.follow(behavior, draw, key)

    def gap(self, policy: Any) -> Array:
        """Not measured: a forecast reads regret alone, and the gap would cost as much again."""
        return jnp.zeros(())

    @property
    def _first(self) -> Any:
        return jax.tree.map(lambda stacked: stacked[0], self.models)


class Started(Oracle):
    """An oracle that starts from a given state, so that no trial has to read the log again.

    It keeps the log's spec, since a drawn model's would give away its range of rewards.
    """

    oracle: Oracle
    spec: Spec
    state: State

    def init(self, spec: Any) -> State:
        return self.state

    def absorb(self, spec: Any, state: State, steps: Trajectory) -> State:
        return self.oracle.absorb(self.spec, state, steps)

    def policy(self, spec: Any, state: State, rule: Rule) -> Any:
        return self.oracle.policy(self.spec, state, rule)

    def explore(self, spec: Any, state: State, rule: Rule, key: PRNGKeyArray) -> Any:
        return self.oracle.explore(self.spec, state, rule, key)

    def update(self, spec: Any, state: State, trajectory: Trajectory) -> State:
        return self.oracle.update(self.spec, state, trajectory)

    def refresh(self, spec: Any, state: State) -> State:
        return self.oracle.refresh(self.spec, state)

    def faults(self, spec: Any, state: State) -> Any:
        return self.oracle.faults(self.spec, state)


def forecast(
    case: Decisions | Episodes,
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
    oracle = as_oracle(models[0], None)
    result = run(
        OneOf(jax.tree.map(lambda *parts: np.stack(parts), *models)),
        [Started(oracle, case.spec, state) for state in _starts(case, oracle)],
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


def _starts(case: Decisions | Episodes, oracle: Oracle) -> tuple[State, State]:
    """The oracle's state before the log and after it, worked out in NumPy."""
    with precision(DTYPE):
        blank = jax.tree.map(np.array, jax.jit(type(oracle).init)(oracle, case.spec))
    state = blank
    for steps in case.steps():
        state = oracle.absorb(case.spec, state, steps)
    return blank, oracle.refresh(case.spec, state)
