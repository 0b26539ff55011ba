"""One process's saved progress: a file that only grows, and a small one that is replaced.

New values are appended to `values-N.bin`, so each is written once. Then `progress-N.npz` is
replaced atomically. It holds the states of the unfinished tasks, and says how much of the values
file counts. A crash at any moment leaves the old pair or the new one.
"""

import hashlib
import io
import json
import os
import struct
import threading
import time
from contextlib import suppress
from typing import NamedTuple

import jax
import numpy as np

from hybrid_jax import migrations
from hybrid_jax.core.records import by_path, from_paths
from hybrid_jax.runner.folder import Folder, damaged, saving_to
from hybrid_jax.runner.tasks import Progress, Results, Task
from hybrid_jax.support.atomic import atomic_path

SAVE_SECONDS = 2.0
# Large states are saved less often, so that saving takes at most this fraction of the time.
SAVE_FRACTION = 0.05

# Heads each piece of values: a cell, then a range of its trials and a range of checkpoints.
PIECE = struct.Struct("<7q")
SEAL_BYTES = hashlib.sha256().digest_size


class SavedTask(NamedTuple):
    """A task after some blocks, on the host.

    Attributes:
        paths: The key path of each leaf of the state. An older folder has them by position alone.
        arrays: The totals, end to end, and then those leaves.
    """

    blocks: int
    paths: list[str] | None
    arrays: list[np.ndarray]


class SavedProgress:
    """Loads what was saved into `values`, and saves more. Workers `note`; one thread `save`s."""

    def __init__(self, folder: Folder, values: Results) -> None:
        self._folder, self._stored_as = folder, values.dtype.newbyteorder("<")
        self._head = folder.path / f"progress-{jax.process_index()}.npz"
        self._body = folder.path / f"values-{jax.process_index()}.bin"
        self._values, self._length, self._checksum = values, 0, hashlib.sha256()
        self._checkpoints: dict[Task, int] = {}
        self._unfinished: dict[Task, SavedTask] = {}
        self._pieces: list[bytes] = []
        self._noted: set[Task] = set()
        self._noting, self._saving, self._failed = threading.Lock(), threading.Lock(), False
        if self._head.exists():
            self._load()
        elif self._body.exists():
            raise damaged(self._head, "is missing")
        else:
            with saving_to(folder.path):
                self._write_head({})

    def is_finished(self, task: Task) -> bool:
        return self._checkpoints.get(task) == self._values.shape[-1]

    def restore(self, task: Task, progress: Progress) -> None:
        """Move a task that has just begun to where it was saved, if it was."""
        if (snapshot := self._unfinished.get(task)) is None:
            return
        fresh, (totals, *leaves) = by_path(progress.state), snapshot.arrays
        if snapshot.paths is None:
            saved = migrations.by_position(leaves, fresh)
        else:
            with suppress(LookupError):  # a state that is not one of ours, refused below
                saved = dict(zip(snapshot.paths, leaves, strict=True))
                saved = migrations.state(saved, fresh)
        if _layouts(saved) != _layouts(fresh):
            raise ValueError(
                f"resume folder {self._folder.path} holds states of another shape than the "
                "oracle's: finish the run with the code that began it, or name a new folder"
            )
        progress.blocks, progress.totals = snapshot.blocks, totals.reshape(progress.totals.shape)
        saved = {path: array.view(fresh[path].dtype) for path, array in saved.items()}
        progress.state = jax.tree.map(_place, from_paths(progress.state, saved), progress.state)
        progress.values[:] = task.part_of(self._values)

    def note(self, task: Task, progress: Progress, checkpoints: int, *, is_last: bool) -> None:
        """Copy a task's progress for the next save: once between saves, and when it stops."""
        if task in self._noted and not is_last:
            return
        first = self._checkpoints.get(task, 0)
        new = progress.values[:, :, first:checkpoints].astype(self._stored_as)
        piece = PIECE.pack(*_numbers(task), first, checkpoints) + new.tobytes()
        leaves = {} if checkpoints == self._values.shape[-1] else by_path(progress.state)
        # Copied, because the next block overwrites the state's memory.
        arrays = [np.array(leaf) for leaf in (progress.totals.ravel(), *leaves.values())]
        with self._noting:
            self._noted.add(task)
            self._checkpoints[task] = checkpoints
            self._unfinished[task] = SavedTask(progress.blocks, list(leaves), arrays)
            if self.is_finished(task):
                del self._unfinished[task]
            if new.size:
                self._pieces.append(piece)

    def keep_saving(self, stop: threading.Event) -> None:
        pause = SAVE_SECONDS
        while not stop.wait(pause):
            began = time.monotonic()
            self.save()
            pause = max(SAVE_SECONDS, (time.monotonic() - began) / SAVE_FRACTION)

    def save(self) -> None:
        with self._saving, saving_to(self._folder.path):
            if self._failed or not self._noted:
                return
            with self._noting:
                pieces, unfinished = self._pieces, dict(self._unfinished)
                self._pieces, self._noted = [], set()
            # If this save fails, no later one may claim the pieces that it lost.
            self._failed = True
            self._append(pieces)
            self._write_head(unfinished)
            self._failed = False

    def _append(self, pieces: list[bytes]) -> None:
        with self._body.open("ab") as body:
            body.truncate(self._length)  # drops what a crash left half written
            for piece in pieces:
                self._length += body.write(piece)
                self._checksum.update(piece)
            body.flush()
            os.fsync(body.fileno())

    def _write_head(self, unfinished: dict[Task, SavedTask]) -> None:
        index = {
            "run_id": self._folder.run_id,
            "process": jax.process_index(),
            "values_bytes": self._length,
            "values_sha256": self._checksum.hexdigest(),
            "tasks": [
                {"task": _numbers(task), "blocks": blocks, "paths": paths, "arrays": len(arrays)}
                for task, (blocks, paths, arrays) in unfinished.items()
            ],
        }
        arrays = [array for snapshot in unfinished.values() for array in snapshot.arrays]
        with atomic_path(self._head) as scratch:
            np.savez(scratch, *arrays, index=json.dumps(index).encode(), allow_pickle=False)
            with scratch.open("rb+") as head:
                head.write(hashlib.file_digest(head, "sha256").digest())

    def _load(self) -> None:
        sealed = memoryview(self._head.read_bytes())
        content, seal = sealed[:-SEAL_BYTES], sealed[-SEAL_BYTES:]
        if hashlib.sha256(content).digest() != seal:
            raise damaged(self._head, "is cut off or fails its checksum")
        with np.load(io.BytesIO(content), allow_pickle=False) as stored:
            index = json.loads(stored["index"].item())
            if (index["run_id"], index["process"]) != (self._folder.run_id, jax.process_index()):
                raise damaged(self._head, "belongs to another run")
            arrays = (stored[f"arr_{number}"] for number in range(len(stored)))
            for entry in index["tasks"]:
                own = [next(arrays) for _ in range(entry["arrays"])]
                self._unfinished[_task(*entry["task"])] = SavedTask(
                    entry["blocks"], entry.get("paths"), own
                )
        if index["values_bytes"]:
            self._load_values(index["values_bytes"], index["values_sha256"])

    def _load_values(self, length: int, checksum: str) -> None:
        if not self._body.exists():
            raise damaged(self._body, "is missing")
        with self._body.open("rb") as body:
            content = body.read(length)
        self._checksum.update(content)
        if self._checksum.hexdigest() != checksum:
            raise damaged(self._body, "is cut off or fails its checksum")
        while self._length < length:
            *numbers, first, last = PIECE.unpack_from(content, self._length)
            task, start = _task(*numbers), self._length + PIECE.size
            part = task.part_of(self._values)[:, :, first:last]
            part[:] = np.frombuffer(content, self._stored_as, part.size, start).reshape(part.shape)
            self._checkpoints[task], self._length = last, start + part.nbytes


def _numbers(task: Task) -> tuple[int, ...]:
    return task.pairing, task.behavior, task.n_offline, task.trials.start, task.trials.stop


def _task(pairing: int, behavior: int, n_offline: int, *trials: int) -> Task:
    return Task(pairing, behavior, n_offline, range(*trials))


def _layouts(arrays: dict[str, np.ndarray]) -> dict[str, tuple[object, ...]]:
    return {path: (array.shape, array.dtype.str) for path, array in arrays.items()}


def _place(saved: np.ndarray, fresh: jax.Array) -> jax.Array:
    # Copied on the device, since the first block will write into it.
    return jax.device_put(saved, fresh.sharding).copy()
