"""Optimistic Q-learning, which keeps no model."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Float, Int

from hybrid_jax.core.oracle import Oracle
from hybrid_jax.core.policies import Bounds, Context
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.families.tabular.bounds import hoeffding_width, return_range
from hybrid_jax.families.tabular.spec import TabularSpec
from hybrid_jax.maths.arrays import Array, add_at, lookup
from hybrid_jax.oracles import usual_settings

# The sign of the bonus in the estimate, the lower bound and the upper bound.
SIDES = (0, -1, 1)


class QTables(NamedTuple):
    """Visits, and a table for each of `SIDES`."""

    visits: Int[Array, "horizon states actions"]
    values: Float[Array, "horizon states actions 3"]


class QLearning(Oracle[TabularSpec, QTables]):
    """Q-learning with UCB-Hoeffding (Jin, Allen-Zhu, Bubeck and Jordan, 2018).

    At the t-th visit to a step, state and action, with α = (H + 1)/(H + t),

        Q ← (1 − α)·Q + α·(r + V(s′) + β/√t),   V = max Q, within the possible returns.

    Q starts at the best possible return. A second table starts at the worst and takes the bonus
    away, for pessimism. A log is learned once, in its order. In a stationary model each
    transition teaches the tables of all steps.

    Args:
        beta: β. Without it, Hoeffding's width for the range of the returns that are left.
        confidence: The level of that width.

    >>> QLearning(beta=0.5)
    QLearning(beta=0.5)
    """

    beta: float | None = None
    confidence: float = 0.95

    fits = (TabularSpec,)

    def __post_init__(self) -> None:
        self._set(**usual_settings.checked(self, "beta"))

    def check_spec(self, spec: TabularSpec) -> bool:
        return super().check_spec(spec) and spec.discount is None

    def init(self, spec: TabularSpec) -> QTables:
        shape = (spec.horizon, spec.n_states, spec.n_actions)
        return QTables(jnp.zeros(shape, "int32"), jnp.zeros((*shape, len(SIDES))))

    def absorb(self, spec: TabularSpec, state: QTables, steps: Trajectory) -> QTables:
        def learn(state: QTables, step: Trajectory) -> tuple[QTables, None]:
            copies = jax.tree.map(
                lambda x: jnp.full(spec.horizon if spec.stationary else 1, x), step
            )
            stages = jnp.arange(spec.horizon) if spec.stationary else copies.stage
            return self._learn(spec, state, copies._replace(stage=stages)), None

        return lax.scan(learn, state, steps)[0]

    def update(self, spec: TabularSpec, state: QTables, trajectory: Trajectory) -> QTables:
        return (self.absorb if spec.stationary else self._learn)(spec, state, trajectory)

    def bounds(self, spec: TabularSpec, state: QTables, context: Context) -> Bounds:
        low, high = return_range(spec, jnp.arange(spec.horizon)[:, None, None, None])
        return Bounds(*jnp.unstack(_filled(state, low, high), axis=-1))

    def _learn(self, spec: TabularSpec, state: QTables, trajectory: Trajectory) -> QTables:
        """Steps of different stages. Each reads the next one's table before that changes."""
        stage, reward = trajectory.stage, trajectory.reward[:, None]
        place = (stage, trajectory.observation, trajectory.action)
        visits = add_at(state.visits, place, trajectory.valid.astype("int32"))
        t = jnp.maximum(lookup(visits, place), 1)[:, None].astype(float)

        after = (jnp.minimum(stage + 1, spec.horizon - 1), trajectory.next_observation)
        rows = QTables(*(lookup(part, after) for part in state))
        low, high = return_range(spec, stage[:, None] + 1)
        future = _filled(rows, low[..., None], high[..., None]).max(axis=1).clip(low, high)
        future = jnp.where(trajectory.terminated[:, None], 0, future)

        low, high = return_range(spec, stage[:, None])
        beta = hoeffding_width(high - low, self.confidence) if self.beta is None else self.beta
        target = reward + future + jnp.array(SIDES) * beta / jnp.sqrt(t)
        change = (spec.horizon + 1) / (spec.horizon + t) * (target - lookup(state.values, place))
        change = jnp.where(trajectory.valid[:, None], change, 0)
        return QTables(visits, add_at(state.values, place, change))


def _filled(tables: QTables, low: Array, high: Array) -> Float[Array, "... 3"]:
    """With the start in each place that has no visit. The first visit has α = 1, and erases it."""
    start = (low + high) / 2 + jnp.array(SIDES) * (high - low) / 2
    return jnp.where(tables.visits[..., None] > 0, tables.values, start)
