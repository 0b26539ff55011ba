"""Runs tasks on all cores and devices.

Each worker is a thread that calls the compiled programs on its own task. Unlike JAX's virtual CPU
devices, threads need no flag and can start after the backend has, as it has in any notebook.
"""

import os
import sys
import threading
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from queue import SimpleQueue

import jax
import numpy as np
from jaxtyping import Float
from tqdm import tqdm

from hybrid_jax.runner import programs
from hybrid_jax.runner.settings import Settings
from hybrid_jax.runner.sizing import Sizes
from hybrid_jax.runner.tasks import Components, Driver, Task, count_episodes, list_tasks

Values = Float[np.ndarray, "variables oracles behaviors n_offline trials checkpoints"]


def execute(
    settings: Settings, sizes: Sizes, components: Components, show_progress: bool | None
) -> Values:
    values = np.zeros((len(settings.variables), *settings.shape), settings.dtype)
    tasks = list_tasks(settings, sizes)
    n_workers = min(_count_workers(), sizes.max_workers, len(tasks))
    placed = [components.on(device) for device in jax.local_devices()[:n_workers]]
    pending: SimpleQueue[Task | None] = SimpleQueue()
    for task in [*tasks, *[None] * n_workers]:
        pending.put(task)
    stop, bar_lock = threading.Event(), threading.Lock()

    def work(components: Components) -> None:
        with programs.precision(settings.dtype):
            while not stop.is_set() and (task := pending.get()):
                driver = Driver(settings, sizes, components, task)
                progress, shown = driver.begin(), 0
                for _ in driver.advance(progress):
                    if stop.is_set():
                        return
                    with bar_lock:
                        bar.update(driver.episodes_done(progress) - shown)
                    shown = driver.episodes_done(progress)
                _store(values, settings, task, progress.values)

    total = sum(count_episodes(settings, task) for task in tasks)
    with _progress_bar(total, show_progress) as bar, ThreadPoolExecutor(n_workers) as pool:
        try:
            workers = [pool.submit(work, placed[i % len(placed)]) for i in range(n_workers)]
            for finished in wait(workers, return_when=FIRST_EXCEPTION).done:
                finished.result()
        finally:
            stop.set()
    return values


def _store(values: Values, settings: Settings, task: Task, own: np.ndarray) -> None:
    has_log = settings.n_offline[task.n_offline] > 0
    behaviors = slice(task.behavior, task.behavior + 1) if has_log else slice(None)
    trials = slice(task.trials.start, task.trials.stop)
    values[:, task.oracle, behaviors, task.n_offline, trials] = own[:, None]


def _count_workers() -> int:
    if jax.default_backend() != "cpu":
        return jax.local_device_count()
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(cores or 1, jax.local_device_count())


def _progress_bar(total: int, show: bool | None) -> tqdm:
    """A text bar suits a terminal and a notebook alike, and needs no widgets."""
    if show is None:
        show = sys.stderr.isatty() or type(sys.stderr).__module__.startswith("ipykernel")
    return tqdm(total=total, unit=" episodes", unit_scale=True, leave=False, disable=not show)
