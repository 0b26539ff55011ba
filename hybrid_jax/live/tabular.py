"""Algorithm 1 for a live MDP with few enough states and actions to count."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Int

from hybrid_jax.core import checks
from hybrid_jax.core.files import StrPath
from hybrid_jax.core.posterior import PosteriorSampling
from hybrid_jax.core.protocols import Trajectory
from hybrid_jax.core.spec import TabularSpec
from hybrid_jax.data.labels import Label
from hybrid_jax.data.log import EpisodicLog
from hybrid_jax.families.tabular.agent import Tallies
from hybrid_jax.families.tabular.ucbvi import UCBVI
from hybrid_jax.live import storage
from hybrid_jax.live.inputs import one_each, real_numbers
from hybrid_jax.live.vocabulary import Catalogue
from hybrid_jax.maths import choice as choices

MAX_HORIZON = 10_000


class TabularLearner:
    """An episodic learner that starts from a log, or from nothing, and keeps learning.

    Methods take one state, and then return one action, or a list of states.

    Args:
        states, actions: Labels, strings or integers. A number n stands for 0 to n − 1.
        horizon: The most steps in an episode. Steps count from 0.
        oracle: A `UCBVI` or a `PosteriorSampling`. By default `UCBVI()`.
        seed: For ties and posterior draws.
        stationary: Whether the world is the same at every step, so that steps pool their counts.
        reward_range: The least and the most that a step can pay. Other rewards are then refused.
            By default (0, 1), widened to hold every reward seen.

    >>> learner = TabularLearner(["low", "high"], ["wait", "sell"], horizon=2)
    >>> learner.update(["low"] * 50, ["sell"] * 50, [1.0] * 50, ["low"] * 50)
    >>> learner.recommend("low")
    'sell'
    """

    def __init__(
        self,
        states: int | Iterable[Label],
        actions: int | Iterable[Label],
        horizon: int,
        oracle: UCBVI | PosteriorSampling | None = None,
        *,
        seed: int = 0,
        stationary: bool = True,
        reward_range: tuple[float, float] | None = None,
    ) -> None:
        oracle = UCBVI() if oracle is None else oracle
        if type(oracle) not in (UCBVI, PosteriorSampling):
            raise TypeError(
                f"oracle must be a UCBVI(...) or PosteriorSampling(...), not {oracle!r}"
            )
        self._states, self._actions = Catalogue("states", states), Catalogue("actions", actions)
        self._rng = np.random.Generator(np.random.PCG64(checks.integer("seed", seed)))
        if reward_range is not None:
            reward_range = checks.interval(
                "reward_range", real_numbers("reward_range", reward_range)
            )
        self._reward_range = reward_range
        spec = TabularSpec(
            len(self._states),
            len(self._actions),
            checks.integer("horizon", horizon, 1, MAX_HORIZON),
            reward_range or (0.0, 1.0),
            stationary=checks.flag("stationary", stationary),
            has_endings=True,
        )
        self._tallies = Tallies(spec, oracle)

    @classmethod
    def from_log(
        cls,
        log: EpisodicLog,
        oracle: UCBVI | PosteriorSampling | None = None,
        *,
        states: int | Iterable[Label] | None = None,
        actions: int | Iterable[Label] | None = None,
        horizon: int | None = None,
        **options: Any,
    ) -> Self:
        """A learner with the log as offline data. `options` are the constructor's.

        The states, actions and horizon are by default the log's, and its longest episode.
        """
        if not isinstance(log, EpisodicLog):
            raise TypeError(f"log must be an EpisodicLog, not a {type(log).__name__}")
        learner = cls(
            log.state_labels if states is None else states,
            log.action_labels if actions is None else actions,
            int(log.steps.max(initial=0)) + 1 if horizon is None else horizon,
            oracle,
            **options,
        )
        learner.update(log, offline=True)
        return learner

    @property
    def states(self) -> tuple[Label, ...]:
        return self._states.labels

    @property
    def actions(self) -> tuple[Label, ...]:
        return self._actions.labels

    @property
    def horizon(self) -> int:
        return self._tallies.spec.horizon

    @property
    def oracle(self) -> UCBVI | PosteriorSampling:
        return self._tallies.oracle

    @property
    def n_rows(self) -> int:
        """How many transitions have been learned from, the log's included."""
        return self._tallies.n_rows

    def act(
        self,
        states: Any,
        step: Any = None,
        available: Any = None,
        *,
        epsilon: float = 0.0,
        return_probability: bool = False,
    ) -> Any:
        """The optimistic action. Posterior sampling draws a model at step 0, and keeps to it.

        Args:
            states: One label, or one for each row.
            step: The steps already taken in this episode: one number, or one for each row.
            available: The eligible actions, for all rows or for each: labels, or a boolean mask.
                Plans still assume that every action will be available later.
            epsilon: The probability of choosing evenly among the available actions instead.
            return_probability: Also return each choice's probability under the current plan.
        """
        epsilon = checks.number("epsilon", epsilon, 0, 1)
        steps, places = self._places(states, step)
        mask = self._actions.mask(available, len(places))
        values = self._tallies.exploring_values(self._rng, new_episode=bool((steps == 0).any()))
        picks = choices.choose(values[steps, places], mask, self._rng, epsilon)
        actions = _like(states, self._actions.array[picks])
        if not return_probability:
            return actions
        shares = choices.best_shares(values[steps, places], mask)
        return actions, _like(
            states, choices.at(choices.with_epsilon(shares, mask, epsilon), picks)
        )

    def recommend(self, states: Any, step: Any = None, available: Any = None) -> Any:
        """The pessimistic action. Where lower bounds tie, as at their floor, estimates decide."""
        steps, places = self._places(states, step)
        mask = self._actions.mask(available, len(places))
        lower, estimate = (self._tallies.values(n)[steps, places] for n in ("lower", "estimate"))
        safest = choices.best_shares(lower, mask) > 0
        picks = choices.choose(estimate, safest, choices.aside(self._rng))
        return _like(states, self._actions.array[picks])

    def bounds(self, states: Any = None, step: Any = 0) -> xr.Dataset:
        """The `estimate`, `lower` and `upper` of the return still to come, over (row, action).

        By default there is a row for every state.
        """
        steps, places = self._places(self.states if states is None else states, step)
        estimate, lower, upper = (
            choices.finite(self._tallies.values(name)[steps, places])
            for name in ("estimate", "lower", "upper")
        )
        estimate = estimate.clip(np.minimum(lower, upper), np.maximum(lower, upper))
        parts = {"estimate": estimate, "lower": lower, "upper": upper}
        coords = {"row": range(len(places)), "action": self._actions.array.copy()}
        return xr.Dataset(
            {name: (("row", "action"), part) for name, part in parts.items()},
            coords | {"state": ("row", self._states.array[places])},
        )

    def update(
        self,
        states: Any,
        actions: Any = None,
        rewards: Any = None,
        next_states: Any = None,
        terminated: Any = False,
        step: Any = None,
        *,
        offline: bool = False,
    ) -> None:
        """Learn from transitions, or from an `EpisodicLog`. A refused batch changes nothing.

        Args:
            terminated: Whether nothing can follow. A time limit is not an ending.
            step: Each transition's step, which only a learner that is not stationary needs.
            offline: Whether the rows belong to the log, which `max_bias` does not fully trust.
        """
        if isinstance(log := states, EpisodicLog):
            known = self._states.positions("the log", log.state_labels)
            places, following = known[log.states], known[log.next_states]
            chosen = self._actions.positions("the log", log.action_labels)[log.actions]
            rewards, terminated, step = log.rewards, log.terminated, log.steps
        elif actions is None or rewards is None or next_states is None:
            raise TypeError("update needs states, actions, rewards and next_states, or a log alone")
        else:
            places = self._states.positions("states", states)
            chosen = self._actions.positions("actions", actions)
            following = self._states.positions("next_states", next_states)
        n_rows = len(places)
        steps = Trajectory(
            observation=places,
            action=one_each("actions", chosen, n_rows),
            reward=self._rewards(rewards, n_rows),
            valid=np.ones(n_rows, bool),
            stage=None if self._tallies.spec.stationary else self._steps(step, n_rows),
            next_observation=one_each("next_states", following, n_rows),
            terminated=_whole_numbers("terminated", terminated, n_rows, 2, "True or False") == 1,
        )
        if n_rows:
            self._tallies.learn(steps, checks.flag("offline", offline))

    def add_states(self, states: Label | Iterable[Label]) -> None:
        """Add one label, or several, with no data."""
        more = self._states.extended(states)
        self._tallies, self._states = self._tallies.resized(len(more), len(self._actions)), more

    def add_actions(self, actions: Label | Iterable[Label]) -> None:
        """Add one label, or several, with no data."""
        more = self._actions.extended(actions)
        self._tallies, self._actions = self._tallies.resized(len(self._states), len(more)), more

    def save(self, path: StrPath) -> None:
        """Write one file, atomically, from which `load` continues exactly."""
        storage.save(path, "tabular", self)

    @classmethod
    def load(cls, path: StrPath) -> Self:
        return storage.load(path, {"tabular": cls})

    def __repr__(self) -> str:
        return (
            f"TabularLearner({len(self._states):,} states; {len(self._actions):,} actions; "
            f"horizon {self.horizon:,}; {self.n_rows:,} transitions; {self.oracle!r})"
        )

    def _places(self, states: Any, step: Any) -> tuple[np.ndarray, np.ndarray]:
        places = self._states.positions("states", states)
        if step is None and self._tallies.spec.stationary:
            step = 0
        return self._steps(step, len(places)), places

    def _steps(self, step: Any, n_rows: int) -> Int[np.ndarray, " rows"]:
        if step is None:
            raise TypeError("step is needed, because the learner is not stationary")
        wanted = f"a whole number from 0 to {self.horizon - 1}, as the horizon is {self.horizon}"
        return _whole_numbers("step", step, n_rows, self.horizon, wanted)

    def _rewards(self, rewards: Any, n_rows: int) -> np.ndarray:
        rewards = one_each("rewards", real_numbers("rewards", rewards), n_rows)
        low, high = self._reward_range or (-np.inf, np.inf)
        if (outside := (rewards < low) | (rewards > high)).any():
            row = outside.argmax()
            raise ValueError(
                f"rewards[{row}] is {rewards[row]:g}, outside reward_range ({low:g}, {high:g})"
            )
        return rewards

    def _settings(self) -> dict[str, Any]:
        return {
            "states": self.states,
            "actions": self.actions,
            "horizon": self.horizon,
            "stationary": self._tallies.spec.stationary,
            "reward_range": self._reward_range,
        }

    def _arrays(self) -> dict[str, np.ndarray]:
        return self._tallies.arrays()


def _whole_numbers(name: str, values: Any, n_rows: int, stop: int, wanted: str) -> np.ndarray:
    """Numbers from 0 up to `stop`, given once for all rows or once for each."""
    values = real_numbers(name, values)
    values = np.full(n_rows, values) if values.ndim == 0 else one_each(name, values, n_rows)
    if (bad := (values % 1 != 0) | (values < 0) | (values >= stop)).any():
        raise ValueError(f"{name} must be {wanted}, not {values[bad][0]:g}")
    return values.astype(np.intp)


def _like(states: Any, values: np.ndarray) -> Any:
    """A plain value for a single state, and an array for a list of them."""
    return values if pd.api.types.is_list_like(states) else values.tolist()[0]
