"""Saved learners: a zip of `settings.json` and one `.npy` file for each array. No pickle.

Each array is named for its key path in the learner's state. A file names its oracle, but only the
package's own are built from that name: any other must be passed in.
"""

import dataclasses
import json
import math
import zipfile
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import jax
import numpy as np

import hybrid_jax
from hybrid_jax import migrations
from hybrid_jax.core.edition import has_own_code
from hybrid_jax.core.oracle import Oracle
from hybrid_jax.core.records import Json, by_path, describe, differences, from_paths
from hybrid_jax.live.ids import LearnedIds
from hybrid_jax.live.journal import Journal
from hybrid_jax.live.snapshots import IN_FILE, Snapshot
from hybrid_jax.maths.compiler import precision
from hybrid_jax.support import checks
from hybrid_jax.support.atomic import StrPath, atomic_path
from hybrid_jax.support.warn import warn

FORMAT, VERSION = "hybrid_jax.learner", 4
SETTINGS = "settings.json"
MAX_SETTINGS_BYTES = 2**26

DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    ArithmeticError,
    EOFError,
    KeyError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
)


# A `BaseLearner`, whose private parts are what a file holds.
LearnerT = TypeVar("LearnerT", bound=Any)


def save(
    path: StrPath,
    learner: Any,
    state: object,
    snapshots: Sequence[Snapshot],
    with_journal: bool,
    holds_rows: bool,
) -> None:
    journal, rows = learner._journal.stored(with_journal, learner._no_steps())
    arrays = learner._learned() | {"agent": {"state": state}, "ids": learner._ids.hashes}
    arrays |= {"journal": rows, "snapshots": [x.totals for x in snapshots]}
    saved = {
        "format": FORMAT,
        "version": VERSION,
        "kind": learner.kind,
        "learner": learner._settings(),
        "oracle": describe(learner.oracle),
        "custom": not _is_built_in(learner.oracle),
        "random": learner._rng.bit_generator.state if learner._is_seeded else None,
        "holds_rows": holds_rows,
        "n_ids": len(learner._ids),
        "snapshots": [snapshot[:2] for snapshot in snapshots],
        "journal": journal,
    }
    with (
        atomic_path(path) as scratch,
        zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        archive.writestr(SETTINGS, json.dumps(saved))
        for name, array in by_path(arrays).items():
            with archive.open(f"{name}.npy", "w") as member:
                by_rows = np.asarray(array, order="C")
                np.lib.format.write_array(member, by_rows, version=(1, 0), allow_pickle=False)


def load(
    path: StrPath,
    builders: Mapping[str, Callable[..., LearnerT]],
    oracle: Oracle | None,
    seed: int | None,
) -> LearnerT:
    """Build an empty learner of the file's kind, which checks the settings, and then fill it."""
    seed = None if seed is None else checks.integer("seed", seed)
    with open(path, "rb") as file:  # noqa: PTH123
        try:
            archive = zipfile.ZipFile(file)
            saved = _read_settings(archive)
        except DAMAGE as error:
            raise ValueError(f"{path} is not a saved learner, or is damaged: {error}") from None
        _check_settings(path, saved, builders, oracle)
        if saved["version"] < 3:
            oracle = migrations.with_fixed_ridge(oracle, saved["oracle"])
        changes = (
            "; ".join(differences(saved["oracle"], describe(oracle), "oracle")) if oracle else ""
        )
        if changes:  # another oracle cannot merge with this one's copies
            saved["snapshots"] = []
        try:
            build = builders[saved["kind"]]
            learner = build(oracle=oracle or _built_in(saved["oracle"]), **saved["learner"])
            _fill(learner, archive, saved)
        except DAMAGE as error:
            cause = "is damaged" if oracle is None else f"does not suit {oracle}, or is damaged"
            raise ValueError(f"{path} {cause}: {error}") from None
    if changes:
        warn(f"{path} was saved with another oracle: {changes}")
        learner.agent.learn([], offline=False)
    if seed is not None:
        learner._reseed(seed)
    return learner


def _read_settings(archive: zipfile.ZipFile) -> dict[str, Json]:
    with archive.open(SETTINGS) as member:
        saved = json.loads(member.read(MAX_SETTINGS_BYTES))
    if saved["format"] != FORMAT or not isinstance(saved["version"], int):
        raise ValueError(f"its format is {saved['format']!r}, version {saved['version']!r}")
    if saved["version"] <= VERSION:
        saved = migrations.learner_settings(saved) | {"name": str(saved["oracle"]["type"])}
    return saved


def _check_settings(
    path: StrPath, saved: dict[str, Json], kinds: Mapping[str, object], oracle: object
) -> None:
    if saved["version"] > VERSION:
        raise ValueError(
            f"{path} is in format version {saved['version']}, which is newer than this "
            f"release's {VERSION}: upgrade hybrid-jax"
        )
    if saved["kind"] not in kinds:
        raise ValueError(f"{path} holds a {saved['kind']} learner, not a {' or '.join(kinds)} one")
    if oracle is None and saved.get("custom"):
        raise ValueError(
            f"{path} was saved with an oracle of your own, {saved['name']!r}, and loading never "
            "imports code: pass it in, as load(path, oracle=...)"
        )
    if oracle is not None and not isinstance(oracle, Oracle):
        raise TypeError(f"oracle must be an Oracle, not {checks.kind_of(oracle)}")


def _is_built_in(oracle: Oracle) -> bool:
    """Whether the oracle and all that it wraps are public classes of this package."""
    name, fields = type(oracle).__name__, dataclasses.fields(oracle)
    inner = (x for field in fields if isinstance(x := getattr(oracle, field.name), Oracle))
    is_public = name in hybrid_jax.__all__ and getattr(hybrid_jax, name) is type(oracle)
    # A file has only the digest of a setting that is an array.
    has_arrays = any(map(np.ndim, jax.tree.leaves(oracle)))
    is_plain = is_public and not has_arrays and not has_own_code(oracle)
    return is_plain and all(map(_is_built_in, inner))


def _built_in(described: Json) -> Json:
    if not isinstance(described, dict):
        return np.inf if described == "inf" else described
    name, settings = described["type"], {k: v for k, v in described.items() if k != "type"}
    kind = getattr(hybrid_jax, name) if name in hybrid_jax.__all__ else None
    if not (isinstance(kind, type) and issubclass(kind, Oracle)):
        raise ValueError(f"{name!r} is not one of this package's oracles")
    return kind(**{key: _built_in(value) for key, value in settings.items()})


def _read_arrays(
    archive: zipfile.ZipFile, names: Iterable[str], most_bytes: int
) -> dict[str, np.ndarray]:
    arrays = {}
    for name in names:
        with archive.open(name) as member:
            # The header is checked first, so that a file cannot ask for more memory than is due.
            np.lib.format.read_magic(member)
            shape, by_columns, dtype = np.lib.format.read_array_header_1_0(member)
            size, name = math.prod(shape) * dtype.itemsize, name.removesuffix(".npy")
            if by_columns or dtype.kind not in "biuf" or (most_bytes := most_bytes - size) < 0:
                raise ValueError(f"{name} is {dtype}{list(shape)}, which does not fit its settings")
            arrays[name] = np.frombuffer(member.read(size + 1), dtype).reshape(shape)
        if np.isnan(arrays[name]).any():
            raise ValueError(f"{name} is not finite")
    return arrays


def _fill(learner: Any, archive: zipfile.ZipFile, saved: dict[str, Json]) -> None:
    blank, listed = learner._learned(), saved["snapshots"]
    if len(listed) > IN_FILE[0]:
        raise ValueError(f"it has {len(listed):,} snapshots")
    blank["snapshots"] = [learner._snapshot().totals] * len(listed) if listed else []
    if "journal" in saved:
        blank["journal"] = Journal.blank_rows(saved["journal"], learner._no_steps())
    if n_ids := saved["n_ids"]:
        # Hashes do not compress, so a sound file is at least as large as they are.
        n_ids = min(n_ids, archive.getinfo("ids.npy").compress_size)
    blank["ids"] = np.broadcast_to(np.uint64(0), n_ids)
    wanted = by_path(blank)
    names = {x for x in archive.namelist() if listed or not x.startswith("snapshots.")} - {SETTINGS}
    arrays = _read_arrays(archive, names, 2 * sum(x.nbytes for x in wanted.values()) + 2**20)
    if saved["version"] < VERSION:
        arrays = migrations.learner(saved, arrays, wanted)
    if strays := wanted.keys() ^ arrays.keys():
        raise ValueError(f"{min(strays)} is in the file or in the oracle's state, but not in both")
    for name, like in wanted.items():
        found = arrays[name]
        if found.shape != like.shape or not np.can_cast(found.dtype, like.dtype, "equiv"):
            raise ValueError(
                f"{name} is {found.dtype}{list(found.shape)}, which does not fit its settings"
            )
        arrays[name] = np.array(found, like.dtype, order="C")
    learner._reseed(None)
    if saved["random"] is not None:
        learner._rng.bit_generator.state = saved["random"]
    learner._is_seeded, learner._holds_rows = saved["random"] is not None, bool(saved["holds_rows"])
    with precision("float64"):
        learner._restore(learned := from_paths(blank, arrays))
    # Copies of an older file know each other by its contents.
    origin = "-".join(f"{member.CRC:x}" for member in archive.infolist())
    older = {"counts": {origin: learner.n_rows}, "entries": []}
    learner._journal = Journal.restored(saved.get("journal", older), learned.get("journal"))
    learner._ids = LearnedIds(learned["ids"])
    learner._snapshots = [
        Snapshot({str(writer): int(n) for writer, n in counts.items()}, int(n_ids), totals)
        for (counts, n_ids), totals in zip(listed, learned["snapshots"], strict=True)
    ]
    learner._share()
