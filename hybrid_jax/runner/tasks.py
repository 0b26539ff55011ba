"""The unit of work: one batch of trials in one cell of the sweep, advanced a block at a time."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.stages import Lowered
from jaxtyping import Float

from hybrid_jax.core.behaviors import Behavior
from hybrid_jax.core.calls import defines
from hybrid_jax.core.edition import Edition
from hybrid_jax.core.environment import Environment
from hybrid_jax.core.oracle import Faults, Oracle
from hybrid_jax.core.recorded import prepare
from hybrid_jax.core.simulate import NOT_FINITE, NumericalError
from hybrid_jax.maths.arrays import Array
from hybrid_jax.runner import programs
from hybrid_jax.runner.settings import Settings
from hybrid_jax.runner.sizing import Sizes

Results = Float[np.ndarray, "variables pairings behaviors n_offline trials checkpoints"]


class Task(NamedTuple):
    """A cell, by its place in the sweep, and a batch of its trials."""

    pairing: int
    behavior: int
    n_offline: int
    trials: range

    def part_of(self, values: Results) -> Float[np.ndarray, "variables trials checkpoints"]:
        cell = values[:, self.pairing, self.behavior, self.n_offline]
        return cell[:, self.trials.start : self.trials.stop]


@dataclass
class Progress:
    """How far a task has come. It is all that the task needs to go on.

    Attributes:
        blocks: The blocks finished: first those of the log, then the online ones.
        totals: Those of the online episodes so far, in float64 whatever the run's precision.
        values: All that was recorded at the checkpoints passed so far.
    """

    blocks: int
    state: object
    totals: Float[np.ndarray, "measures trials"]
    values: Float[np.ndarray, "variables trials checkpoints"]


class Components(NamedTuple):
    """What the compiled programs read. The behaviors are prepared for each environment."""

    envs: tuple[Environment, ...]
    log_envs: tuple[Environment | None, ...]
    oracles: tuple[Oracle, ...]
    behaviors: tuple[tuple[Behavior, ...], ...]

    @classmethod
    def of(cls, settings: Settings) -> "Components":
        longest, pairs = max(settings.n_offline), zip(settings.envs, settings.log_envs, strict=True)
        behaviors = tuple(
            tuple(prepare(each, environment, longest) for each in settings.behaviors)
            for environment in settings.log_envs
        )
        others = tuple(None if log is env else log for env, log in pairs)
        return cls(settings.envs, others, settings.oracles, behaviors)

    def on(self, device: object) -> "Components":
        """A copy on a device, in the thread's precision."""
        # A k too large for float32 is as good as ∞.
        with np.errstate(over="ignore"):
            return jax.device_put(jax.tree.map(np.asarray, self), device)

    def for_task(
        self, task: Task, settings: Settings
    ) -> tuple[Environment, Environment, Oracle, Behavior | None]:
        """(env, log_env, oracle, behavior), the last only if the task has a log."""
        number, oracle = divmod(task.pairing, len(self.oracles))
        env, log_env, behaviors = self.envs[number], self.log_envs[number], self.behaviors[number]
        behavior = behaviors[task.behavior] if settings.n_offline[task.n_offline] else None
        return env, log_env or env, self.oracles[oracle], behavior

    def kind_of(self, task: Task, settings: Settings) -> object:
        """Tasks of one kind are likely to share their programs."""
        leaves, structure = jax.tree.flatten(self.for_task(task, settings))
        return structure, tuple(leaf.shape for leaf in leaves)


def list_tasks(settings: Settings, sizes: Sizes) -> list[Task]:
    """All tasks. With no log the behavior plays no part, so the first stands for them all."""
    return [
        Task(pairing, behavior, n_offline, range(first, min(first + batch, settings.trials)))
        for pairing, batch in enumerate(sizes.batches)
        for first in range(0, settings.trials, batch)
        for behavior, n_offline in itertools.product(*map(range, settings.shape[1:3]))
        if behavior == 0 or settings.n_offline[n_offline] > 0
    ]


def count_episodes(settings: Settings, task: Task) -> int:
    return len(task.trials) * (settings.n_offline[task.n_offline] + int(settings.checkpoints[-1]))


class Driver:
    """Feeds one task's blocks to the compiled programs. Use it under `precision`."""

    def __init__(
        self, settings: Settings, sizes: Sizes, placed: Components, task: Task, code: Edition
    ) -> None:
        self.settings, self.task = settings, task
        self.env, self.log_env, self.oracle, self.behavior = placed.for_task(task, settings)
        self.env_number = number = settings.pairings[task.pairing].number
        self.online_size, self.log_size = sizes.online_block[number], sizes.log_block[number]
        self.has_start = defines(self.oracle, settings.envs[number].spec, "start")
        self.measures, self.log_room = settings.envs[number].result_names, settings.log_room(number)
        self.metrics = tuple(settings.metrics.values())
        self.n_offline = settings.n_offline[task.n_offline]
        self.log_blocks = math.ceil(self.n_offline / self.log_size)
        # With no episode to play, one empty block measures what the log has taught.
        online_blocks = max(math.ceil(settings.checkpoints[-1] / self.online_size), 1)
        self.n_blocks = self.log_blocks + online_blocks
        # A short last batch is filled up with trials that are thrown away.
        numbers = task.trials.start + np.arange(sizes.batches[task.pairing])
        batch = programs.Batch.of(settings.seed, numbers, task.trials.stop, settings.stream(number))
        self.batch = batch._replace(code=code)

    def begin(self) -> Progress:
        shape = (len(self.settings.columns), len(self.task.trials), self.settings.shape[-1])
        return Progress(
            blocks=0,
            state=programs.init(self.env, self.oracle, self.batch, log_room=self.log_room),
            totals=np.zeros((len(self.settings.measures.of_episodes), shape[1])),
            values=np.zeros(shape, self.settings.dtype),
        )

    def lower(self) -> Iterator[Lowered]:
        """Each program that the task will call."""
        first = programs.init.lower(self.env, self.oracle, self.batch, log_room=self.log_room)
        yield first
        placed = [leaf.sharding for leaf in jax.tree.leaves((self.env, self.oracle))] or [None]
        state = jax.tree.map(lambda part: part.update(sharding=placed[0]), first.out_info)
        if self.settings.checkpoints[-1]:
            yield programs.online_block.lower(**self._online_arguments(state, 0, [], 0))
        else:
            yield programs.measure_offline.lower(**self._arguments(state), metrics=self.metrics)
        if self.has_start:
            yield programs.start.lower(**self._arguments(state))
        if self.log_blocks:
            yield programs.log_block.lower(**self._log_arguments(state, 0))
        if self.log_blocks or self.settings.checkpoints[-1]:
            yield programs.refresh.lower(**self._arguments(state), played=np.int32(0))

    def advance(self, progress: Progress) -> Iterator[None]:
        """Run the remaining blocks. `progress` is whole and current at every yield."""
        while progress.blocks < self.n_blocks:
            if progress.blocks == self.log_blocks and self.has_start:
                progress.state, faults = programs.start(**self._arguments(progress.state))
                self._raise_faults(faults, "in the oracle's start")
            if progress.blocks < self.log_blocks:
                self._log_block(progress, progress.blocks)
            elif self.settings.checkpoints[-1]:
                self._online_block(progress, progress.blocks - self.log_blocks)
            else:
                self._measure_offline(progress)
            progress.blocks += 1
            yield

    def episodes_done(self, progress: Progress) -> int:
        """Logged and online episodes, over all of the task's trials."""
        logged = min(progress.blocks * self.log_size, self.n_offline)
        online = max(progress.blocks - self.log_blocks, 0) * self.online_size
        return len(self.task.trials) * (logged + min(online, int(self.settings.checkpoints[-1])))

    def checkpoints_done(self, progress: Progress) -> int:
        online = (progress.blocks - self.log_blocks) * self.online_size
        return int(np.searchsorted(self.settings.checkpoints, online, "right")) * (online > 0)

    def _arguments(self, state: object) -> dict[str, Any]:
        return {"env": self.env, "oracle": self.oracle, "batch": self.batch, "state": state}

    def _log_arguments(self, state: object, block: int) -> dict[str, Any]:
        log = {"log_env": self.log_env, "behavior": self.behavior, "size": self.log_size}
        place = {"block": np.int32(block), "n_offline": np.int32(self.n_offline)}
        return self._arguments(state) | log | place

    def _online_arguments(self, state: object, block: int, due: Array, end: int) -> dict[str, Any]:
        stops = programs.Stops.of(due, end, self.online_size)
        static = {"rule": self.settings.explore, "metrics": self.metrics}
        return self._arguments(state) | static | {"block": np.int32(block), "stops": stops}

    def _log_block(self, progress: Progress, block: int) -> None:
        state = programs.log_block(**self._log_arguments(progress.state, block))
        progress.state, faults = programs.refresh(**self._arguments(state), played=np.int32(0))
        logged = min((block + 1) * self.log_size, self.n_offline)
        self._raise_faults(faults, f"by episode {logged:,} of the log")

    def _measure_offline(self, progress: Progress) -> None:
        measures = programs.measure_offline(**self._arguments(progress.state), metrics=self.metrics)
        self._record(progress, slice(0, 1), self._own(measures)[:, None])

    def _online_block(self, progress: Progress, block: int) -> None:
        checkpoints, size = self.settings.checkpoints, self.online_size
        first, last = block * size, min((block + 1) * size, int(checkpoints[-1]))
        due = slice(*np.searchsorted(checkpoints, [first + (block > 0), last + 1]))
        stops, played = checkpoints[due] - first, range(first + 1, last + 1)

        state, records, measures = programs.online_block(
            **self._online_arguments(progress.state, block, stops, len(played))
        )
        progress.state, faults = programs.refresh(**self._arguments(state), played=np.int32(last))
        for row, name in enumerate(self.settings.measures.of_episodes):
            each, before = self._own(records[name])[:, : len(played)], progress.totals[row]
            # Summed in float64, where a small regret still counts on top of a large total.
            sums = each.cumsum(axis=1, dtype="float64")
            if not np.isfinite(sums[:, -1]).all():
                self._raise_not_finite(name, each, played)
            progress.values[row, :, due] = before[:, None] + sums[:, stops - 1] * (stops > 0)
            progress.totals[row] = before + sums[:, -1]
        self._raise_faults(faults, f"between episodes {played[0]:,} and {last:,}")
        self._record(progress, due, self._own(measures)[:, : len(stops)])

    def _record(
        self, progress: Progress, due: slice, measures: Float[np.ndarray, "trials due measures"]
    ) -> None:
        shared, own = self.settings.measures, self.measures.of_policy
        unshared = [place for place, name in enumerate(own) if name not in shared.of_policy]
        rest = slice(len(shared.of_episodes), None)
        progress.values[rest, :, due] = np.delete(measures, unshared, axis=2).transpose(2, 0, 1)
        for name, values in zip(self.settings.columns[rest], progress.values[rest], strict=True):
            self._raise_not_finite(name, values[:, due], self.settings.checkpoints[due])

    def _own(self, batched: Array) -> np.ndarray:
        return np.asarray(batched)[: len(self.task.trials)]

    def _raise_not_finite(
        self, name: str, values: Float[np.ndarray, "trials n"], at: Array
    ) -> None:
        for column, row in np.argwhere(~np.isfinite(values.T))[:1]:
            problem = f"the {name} is {values[row, column]}: {NOT_FINITE}"
            raise self._failure(row, f"at episode {at[column]:,}", problem)

    def _raise_faults(self, faults: Faults, when: str) -> None:
        for problem, flags in faults.items():
            for row in np.flatnonzero(self._own(flags))[:1]:
                raise self._failure(row, when, problem)

    def _failure(self, row: int, when: str, problem: str) -> NumericalError:
        names = self.settings.names
        oracle = names.oracle[self.task.pairing % len(names.oracle)]
        env = "" if names.env is None else f"{names.outer} {names.env[self.env_number]!r}, "
        return NumericalError(
            f"trial {self.task.trials[row]} failed {when} ({env}{oracle}, "
            f"{names.behavior[self.task.behavior]}, n_offline={self.n_offline}): {problem}"
        )
