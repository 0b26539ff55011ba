"""How a run is cut up: episodes into blocks, and trials into batches that fit in memory."""

import math
from dataclasses import dataclass
from functools import partial

import jax
import numpy as np
import psutil

from hybrid_jax.core.environment import Environment
from hybrid_jax.core.layouts import HEAVY_WORK
from hybrid_jax.core.trial import block_sizes, draw_bytes
from hybrid_jax.runner import programs
from hybrid_jax.runner.settings import Pairing, Settings

# On a CPU, batches past these sizes fall out of the cache. An accelerator wants them all at once.
CPU_BATCH_TRIALS, CPU_BATCH_BYTES = 64, 2**22
ACCELERATOR_BATCH_TRIALS, ACCELERATOR_BATCH_BYTES = 16_384, 2**28
# One size serves any number of trials, until its padding would cost as much as compiling another.
USUAL_BATCH_TRIALS, IDLE_SECONDS = 50, 2.0
# The time to read and write an entry of an array, and the least entries in a step.
ENTRY_SECONDS, STEP_ENTRIES = 5e-10, 500

# A state is held while its successor is built, beside scratch arrays of about its size.
STATE_COPIES = 3
BUFFER_ADVICE = (
    ". That state holds the log and a replay buffer: shorten the log, or lower buffer_size"
)


@dataclass(frozen=True)
class Sizes:
    """How a run is cut up.

    Attributes:
        online_block, log_block: The episodes in a block, for each environment.
        batches: The trials in a batch, for each pairing.
        max_workers: How many batches fit in memory at once.
    """

    online_block: tuple[int, ...]
    log_block: tuple[int, ...]
    batches: tuple[int, ...]
    max_workers: int


def choose_sizes(settings: Settings) -> Sizes:
    """Raise if the run cannot fit in memory. Nothing is compiled or allocated here."""
    state_bytes = [_state_bytes(own, settings.log_room(own.number)) for own in settings.pairings]
    batches = tuple(map(partial(_batch_size, settings), settings.pairings, state_bytes))
    largest = max(zip(state_bytes, batches, strict=True), key=math.prod)
    online, log = zip(*map(block_sizes, settings.envs, settings.log_envs), strict=True)
    return Sizes(online, log, batches, _workers_that_fit(settings, *largest))


def _batch_size(settings: Settings, own: Pairing, state_bytes: int) -> int:
    """It ignores this machine's cores and what is already compiled, lest those change rounding."""
    if jax.default_backend() != "cpu":
        most = min(ACCELERATOR_BATCH_TRIALS, ACCELERATOR_BATCH_BYTES // max(state_bytes, 1))
        count = math.ceil(settings.trials / max(most, 1))
        return math.ceil(settings.trials / (count + -count % jax.device_count()))
    env = own.env
    if (
        not env.spec.lockstep
        or settings.trials == 1
        or own.oracle.step_work(env.spec) >= HEAVY_WORK
    ):
        return 1
    most = max(min(CPU_BATCH_TRIALS, CPU_BATCH_BYTES // max(state_bytes, 1)), 1)
    usual = min(USUAL_BATCH_TRIALS, most)
    if _idle_seconds(settings, env, usual, state_bytes) < IDLE_SECONDS:
        return usual
    count = math.ceil(settings.trials / most)
    # An even count keeps two cores busy to the end, and so do many environments.
    return math.ceil(settings.trials / (_even(count) if len(settings.envs) == 1 else count))


def _idle_seconds(settings: Settings, env: Environment, batch: int, state_bytes: int) -> float:
    """Roughly the time that two cores would spend on padding, or on waiting for each other."""
    cells = math.prod(settings.shape[:3])
    tasks = cells * math.ceil(settings.trials / batch)
    idle_trials = _even(tasks) * batch - cells * settings.trials
    # An episode draws about as many numbers as it takes steps.
    played = max(STEP_ENTRIES, env.spec.work / 20) * max(draw_bytes(env) / 8, 2)
    episode = max(played, state_bytes / 4, len(settings.columns))
    episodes = settings.checkpoints[-1] + max(settings.n_offline) / 4
    gaps = len(settings.checkpoints) * sum(map(np.size, jax.tree.leaves(env)))
    return idle_trials * (episodes * episode + gaps) * ENTRY_SECONDS


def _even(count: int) -> int:
    return count + count % 2


def _workers_that_fit(settings: Settings, state_bytes: int, batch: int) -> int:
    free, itemsize = psutil.virtual_memory().available, np.dtype(settings.dtype).itemsize
    sizes = (math.prod(settings.shape[:3]), *settings.shape[3:], len(settings.columns), itemsize)
    result_bytes, worker_bytes = math.prod(sizes), STATE_COPIES * batch * state_bytes
    if result_bytes > free / 2:
        factors = "{:,} settings × {:,} trials × {:,} checkpoints × {:,} values × {} bytes"
        raise ValueError(
            f"the result would take {_spelled(result_bytes)} of memory ({factors.format(*sizes)}). "
            f"It may take {_spelled(free / 2)}, which is half of the {_spelled(free)} that is "
            f"free: lower trials={settings.trials:,}, ask for fewer checkpoints, or sweep fewer "
            "settings"
        )
    if worker_bytes > free - result_bytes:
        raise ValueError(
            f"env is too large: the oracle needs {_spelled(worker_bytes)} of memory "
            f"({STATE_COPIES} copies × {batch:,} trials at once × {_spelled(state_bytes)} of "
            f"state), and {_spelled(free - result_bytes)} is free beside the result"
            + ("" if settings.log_room(0) is None else BUFFER_ADVICE)
        )
    return (free - result_bytes) // max(worker_bytes, 1)


def refuse_large_state(shapes: object) -> None:
    """For a live learner whose oracle stores its rows."""
    if (needed := STATE_COPIES * _bytes(shapes)) > (free := psutil.virtual_memory().available):
        raise ValueError(
            f"the oracle needs {_spelled(needed)} of memory for {STATE_COPIES} copies of its "
            f"state, and {_spelled(free)} is free{BUFFER_ADVICE}"
        )


def _spelled(size: float) -> str:
    """
    >>> _spelled(1.234e9), _spelled(40_000)
    ('1.23 GB', '40 kB')
    """
    power = min(int(math.log10(max(size * 1.0005, 1)) // 3), 5)
    return f"{size / 1000**power:.3g} {('bytes', 'kB', 'MB', 'GB', 'TB', 'PB')[power]}"


def _state_bytes(own: Pairing, log_room: int | None) -> int:
    one_trial = programs.Batch.of(0, np.arange(1))
    return _bytes(programs.init.plain.eval_shape(own.env, own.oracle, one_trial, log_room=log_room))


def _bytes(shapes: object) -> int:
    return sum(part.size * part.dtype.itemsize for part in jax.tree.leaves(shapes))
