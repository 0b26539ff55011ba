"""Saved learners: a zip of `settings.json` and one `.npy` file for each array. No pickle.

Each array is named for its key path in the learner's state. A file names its oracle, but only the
package's own are built from that name: any other must be passed in.
"""

import dataclasses
import json
import math
import zipfile
import zlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import jax
import numpy as np

import hybrid_jax
from hybrid_jax import migrations
from hybrid_jax.core.components import has_own_code
from hybrid_jax.core.oracle import Oracle
from hybrid_jax.core.records import Json, by_path, describe, differences, from_paths
from hybrid_jax.maths.arrays import Tree
from hybrid_jax.support import checks
from hybrid_jax.support.atomic import StrPath, atomic_path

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


def save(path: StrPath, oracle: Oracle, settings: dict[str, Json], arrays: object) -> None:
    about = {"oracle": describe(oracle), "custom": not _is_public(oracle)}
    with (
        atomic_path(path) as scratch,
        zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        header = {"format": FORMAT, "version": VERSION}
        archive.writestr(SETTINGS, json.dumps(header | about | settings))
        for name, array in by_path(arrays).items():
            with archive.open(f"{name}.npy", "w") as member:
                by_rows = np.asarray(array, order="C")
                np.lib.format.write_array(member, by_rows, version=(1, 0), allow_pickle=False)


class LearnerFile(NamedTuple):
    """An open file, in today's format.

    Attributes:
        oracle: The one that was given, or else the one that the file names.
        changes: How it differs from the saved one, in words.
    """

    archive: zipfile.ZipFile
    settings: dict[str, Json]
    oracle: Oracle
    changes: str

    def read(self, blank: Tree) -> Tree:
        """The arrays, if they have the paths, shapes and types of these."""
        saved, wanted, members = self.settings, by_path(blank), self.archive.namelist()
        names = {x for x in members if saved["snapshots"] or not x.startswith("snapshots.")}
        most_bytes = 2 * sum(x.nbytes for x in wanted.values()) + 2**20
        arrays = _read_arrays(self.archive, names - {SETTINGS}, most_bytes)
        if saved["version"] < VERSION:
            arrays = migrations.learner(saved, arrays, wanted)
            saved["journal"] = migrations.journal(saved["journal"], arrays, self.archive)
        for name in sorted(wanted.keys() ^ arrays.keys())[:1]:
            raise ValueError(f"{name} is in the file or in the oracle's state, but not in both")
        for name, like in wanted.items():
            found = arrays[name]
            if found.shape != like.shape or not np.can_cast(found.dtype, like.dtype, "equiv"):
                raise _unfit(name, found.dtype, found.shape)
            arrays[name] = np.array(found, like.dtype, order="C")
        return from_paths(blank, arrays)


@contextmanager
def opened(path: StrPath, kinds: Collection[str], oracle: Oracle | None) -> Iterator[LearnerFile]:
    """Whatever goes wrong while a learner is built from the file is put down to the file."""
    with open(path, "rb") as file:  # noqa: PTH123
        try:
            archive = zipfile.ZipFile(file)
            saved = _read_settings(archive)
        except DAMAGE as error:
            raise ValueError(f"{path} is not a saved learner, or is damaged: {error}") from None
        _check_settings(path, saved, kinds, oracle)
        oracle = migrations.learner_oracle(saved, oracle)
        found = differences(saved["oracle"], describe(oracle), "oracle") if oracle else ()
        if changes := "; ".join(found):  # another oracle cannot merge with this one's copies
            saved["snapshots"] = []
        try:
            if saved["n_ids"]:  # hashes do not compress, so a sound file is as large as they are
                saved["n_ids"] = min(saved["n_ids"], archive.getinfo("ids.npy").compress_size)
            yield LearnerFile(archive, saved, oracle or _rebuilt(saved["oracle"]), changes)
        except DAMAGE as error:
            cause = "is damaged" if oracle is None else f"does not suit {oracle}, or is damaged"
            raise ValueError(f"{path} {cause}: {error}") from None


def _read_settings(archive: zipfile.ZipFile) -> dict[str, Json]:
    with archive.open(SETTINGS) as member:
        saved = json.loads(member.read(MAX_SETTINGS_BYTES))
    if saved["format"] != FORMAT or not isinstance(saved["version"], int):
        raise ValueError(f"its format is {saved['format']!r}, version {saved['version']!r}")
    if saved["version"] <= VERSION:
        saved = migrations.learner_settings(saved) | {"name": str(saved["oracle"]["type"])}
    return saved


def _check_settings(
    path: StrPath, saved: dict[str, Json], kinds: Collection[str], oracle: object
) -> None:
    if saved["version"] > VERSION:
        raise ValueError(
            f"{path} is in format version {saved['version']}, which is newer than this "
            f"release's {VERSION}: upgrade hybrid-jax"
        )
    if saved["kind"] not in kinds:
        raise ValueError(
            f"{path} holds another kind of learner, {saved['kind']!r}: use hj.Learner.load"
        )
    if oracle is None and saved.get("custom"):
        raise ValueError(
            f"{path} was saved with {saved['name']!r}, an oracle with code or arrays of your own, "
            "which a file never holds: pass it in, as load(path, oracle=...)"
        )
    if oracle is not None and not isinstance(oracle, Oracle):
        raise TypeError(f"oracle must be an Oracle, not {checks.kind_of(oracle)}")


def _is_public(oracle: Oracle) -> bool:
    """Whether the oracle and all that it wraps are public classes of this package."""
    name, fields = type(oracle).__name__, dataclasses.fields(oracle)
    inner = (x for field in fields if isinstance(x := getattr(oracle, field.name), Oracle))
    is_public = name in hybrid_jax.__all__ and getattr(hybrid_jax, name) is type(oracle)
    # A file has only the digest of a setting that is an array.
    has_arrays = any(map(np.ndim, jax.tree.leaves(oracle)))
    is_plain = is_public and not has_arrays and not has_own_code(oracle)
    return is_plain and all(map(_is_public, inner))


def _rebuilt(described: Json) -> Json:
    if not isinstance(described, dict):
        return np.inf if described == "inf" else described
    name, settings = described["type"], {k: v for k, v in described.items() if k != "type"}
    kind = getattr(hybrid_jax, name) if name in hybrid_jax.__all__ else None
    if not (isinstance(kind, type) and issubclass(kind, Oracle)):
        raise ValueError(f"{name!r} is not one of this package's oracles")
    return kind(**{key: _rebuilt(value) for key, value in settings.items()})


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
                raise _unfit(name, dtype, shape)
            arrays[name] = np.frombuffer(member.read(size + 1), dtype).reshape(shape)
        if np.isnan(arrays[name]).any():
            raise ValueError(f"{name} is not finite")
    return arrays


def _unfit(name: str, dtype: np.dtype, shape: tuple[int, ...]) -> ValueError:
    return ValueError(f"{name} is {dtype}{list(shape)}, which does not fit its settings")
