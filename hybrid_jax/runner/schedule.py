"""Runs tasks on all cores, devices and processes.

Each worker is a thread that calls the compiled programs on its own task. Unlike JAX's virtual CPU
devices, threads need no flag and can start after the backend has, as it has in any notebook. The
main thread only watches, so Ctrl-C never lands in the middle of a block or of a save.
"""

import importlib
import os
import sys
import threading
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from queue import SimpleQueue

import jax
import numpy as np
from tqdm import tqdm

from hybrid_jax.core.edition import Edition
from hybrid_jax.maths.compiler import precision, with_callers_settings
from hybrid_jax.maths.memory_maps import make_room
from hybrid_jax.runner import processes
from hybrid_jax.runner.folder import Folder
from hybrid_jax.runner.programs import edition_of
from hybrid_jax.runner.progress import SavedProgress
from hybrid_jax.runner.settings import Settings
from hybrid_jax.runner.sizing import Sizes
from hybrid_jax.runner.tasks import Components, Driver, Results, Task, count_episodes, list_tasks

WATCH_SECONDS = 0.5


def execute(
    settings: Settings,
    sizes: Sizes,
    components: Components,
    folder: Folder | None,
    show_progress: bool | None,
) -> Results:
    values = np.zeros((len(settings.columns), *settings.shape), settings.dtype)
    # Long tasks go first, so that workers end together and processes get like shares.
    tasks = sorted(
        list_tasks(settings, sizes),
        key=lambda task: (task.pairing, -count_episodes(settings, task)),
    )
    shares = [tasks[index :: jax.process_count()] for index in range(jax.process_count())]
    saver = None if folder is None else SavedProgress(folder, values)
    workers = Workers(settings, sizes, values, saver, shares[jax.process_index()])
    with _progress_bar(sum(count_episodes(settings, task) for task in tasks), show_progress) as bar:
        workers.work(components, bar)
    if len(shares) > 1:
        _pool_shares(values, shares)
    if 0 in settings.n_offline:  # the first behavior has stood for them all
        no_log = values[:, :, :, settings.n_offline.index(0)]
        no_log[:, :, 1:] = no_log[:, :, :1]
    return values


class Workers:
    """One process's workers, which write their tasks' results into `values`."""

    def __init__(
        self,
        settings: Settings,
        sizes: Sizes,
        values: Results,
        saver: SavedProgress | None,
        tasks: list[Task],
    ) -> None:
        self.settings, self.sizes, self.values, self.saver = settings, sizes, values, saver
        self.episodes_done = dict.fromkeys(tasks, 0)
        self.pending: SimpleQueue[Task | None] = SimpleQueue()
        self.stop, self.editions = threading.Event(), dict[Task, Edition]()
        self.unfinished = [task for task in tasks if not (saver and saver.is_finished(task))]
        for task in set(tasks).difference(self.unfinished):
            self.episodes_done[task] = count_episodes(settings, task)

    def work(self, components: Components, bar: tqdm) -> None:
        """Return when every process has finished. However it ends, save what was done."""
        n_workers = min(_count_workers(), self.sizes.max_workers, len(self.unfinished))
        placed = [components.on(device) for device in jax.local_devices()[:n_workers]]
        for task in [*self.unfinished, *[None] * n_workers]:
            self.pending.put(task)
        if placed:
            self._compile(placed[0])
        pool, serve = ThreadPoolExecutor(n_workers + 1), with_callers_settings(self._serve)
        try:
            workers = [pool.submit(serve, placed[i % len(placed)]) for i in range(n_workers)]
            savers = [pool.submit(self.saver.keep_saving, self.stop)] if self.saver else []
            self._watch(workers, savers, bar)
        finally:
            self.stop.set()
            pool.shutdown()
            if self.saver:
                self.saver.save()
        for thread in savers:
            thread.result()

    def _compile(self, components: Components) -> None:
        """Trace each program in turn. XLA frees the interpreter, so they compile meanwhile.

        One that fails to compile fails again in its worker, which reports it.
        """
        settings, kinds = self.settings, dict[object, Edition]()
        with ThreadPoolExecutor(_count_workers()) as pool:
            for task in self.unfinished:
                if (kind := components.kind_of(task, settings)) not in kinds:
                    parts, metrics = components.for_task(task, settings), settings.metrics.values()
                    kinds[kind] = code = edition_of(parts, settings.explore, tuple(metrics))
                    for program in Driver(settings, self.sizes, components, task, code).lower():
                        job = precision(settings.dtype)(program.compile)
                        pool.submit(make_room)  # compiling may lag far behind tracing
                        pool.submit(with_callers_settings(job))
                self.editions[task] = kinds[kind]
            importlib.import_module("xarray")

    def _watch(self, workers: list[Future[None]], savers: list[Future[None]], bar: tqdm) -> None:
        busy = True
        while busy:
            wait(workers, WATCH_SECONDS, return_when=FIRST_EXCEPTION)
            own_busy = not all(worker.done() for worker in workers)
            for thread in workers + savers:
                if thread.done():
                    thread.result()
            news = processes.exchange(busy=own_busy, episodes=sum(self.episodes_done.values()))
            bar.update(sum(each["episodes"] for each in news) - bar.n)
            busy = any(each["busy"] for each in news)

    def _serve(self, components: Components) -> None:
        with precision(self.settings.dtype):
            while not self.stop.is_set() and (task := self.pending.get()):
                self._run(Driver(self.settings, self.sizes, components, task, self.editions[task]))

    def _run(self, driver: Driver) -> None:
        task, progress, saver = driver.task, driver.begin(), self.saver
        if saver:
            saver.restore(task, progress)
        for _ in driver.advance(progress):
            self.episodes_done[task] = driver.episodes_done(progress)
            if self.stop.is_set():
                break
            if saver:
                saver.note(task, progress, driver.checkpoints_done(progress), is_last=False)
        task.part_of(self.values)[:] = progress.values
        if saver:
            saver.note(task, progress, driver.checkpoints_done(progress), is_last=True)


def _pool_shares(values: Results, shares: list[list[Task]]) -> None:
    """Fill in the tasks that other processes ran."""
    parts = [[task.part_of(values) for task in share] for share in shares]
    packed = np.zeros(max(sum(part.size for part in share) for share in parts), values.dtype)
    for part, place in _lay_out(parts[jax.process_index()], packed):
        place[:] = part
    processes.exchange()  # the last chance to hear of a failure, since `gather` cannot carry one
    for share, theirs in zip(parts, processes.gather(packed), strict=True):
        for part, place in _lay_out(share, theirs):
            part[:] = place


def _lay_out(parts: list[np.ndarray], flat: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each part, with its place in a flat array that holds them end to end."""
    places = np.split(flat, np.cumsum([part.size for part in parts], dtype=int))
    return [(part, place.reshape(part.shape)) for part, place in zip(parts, places, strict=False)]


def _count_workers() -> int:
    if jax.default_backend() != "cpu":
        return jax.local_device_count()
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(cores or 1, jax.local_device_count())


def _progress_bar(total: int, show: bool | None) -> tqdm:
    """A text bar suits a terminal and a notebook alike, and needs no widgets."""
    if show is None:
        show = sys.stderr.isatty() or type(sys.stderr).__module__.startswith("ipykernel")
    hide = not show or jax.process_index() > 0
    return tqdm(total=total, unit=" episodes", unit_scale=True, leave=False, disable=hide)
