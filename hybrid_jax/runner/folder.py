"""The folder that `resume` names: whose it is, and whether this run may use it."""

import dataclasses
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import filelock
import jax

from hybrid_jax import migrations
from hybrid_jax.core.records import Json, differences
from hybrid_jax.runner.dataset import versions
from hybrid_jax.runner.processes import digest
from hybrid_jax.runner.settings import Settings
from hybrid_jax.runner.sizing import Sizes
from hybrid_jax.support.atomic import atomic_path
from hybrid_jax.support.warn import warn

FORMAT_VERSION = 4
MANIFEST = "hybrid-jax-run.json"
SAVED_FILES = re.compile(r"progress-\d+\.npz|values-\d+\.bin")
# Locks, scratch files, and what file managers leave behind.
IGNORED_FILES = re.compile(r"lock-\d+|\..*")
DIFFERENCES_SHOWN = 8


class Folder(NamedTuple):
    """A folder that this process has locked.

    Attributes:
        run_id: The manifest's checksum, which ties the other files to it.
        sizes: How the run was cut up when it began. It must go on in the same pieces.
    """

    path: Path
    run_id: str
    sizes: Sizes


@contextmanager
def claim(path: Path, settings: Settings, sizes: Sizes) -> Iterator[Folder]:
    """Lock a new or empty folder, or one from the same settings. Refuse any other, untouched."""
    lock = filelock.FileLock(path / f"lock-{jax.process_index()}", blocking=False)
    with saving_to(path):
        _check_owner(path)
        path.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise ValueError(f"resume folder {path} is in use by another run") from None
    try:
        wanted = settings.identity() | {"processes": jax.process_count()}
        if not (path / MANIFEST).exists():
            _write_manifest(path, wanted, sizes)
        manifest = _read_manifest(path)
        _check_settings(path, migrations.with_later_settings(manifest["settings"]), wanted)
        if changes := list(differences(versions() | manifest["versions"], versions())):
            warn(
                f"resume folder {path} was begun with other software ({'; '.join(changes)}), "
                "so the result may differ from that of an unbroken run"
            )
        cuts: Json = migrations.folder_sizes(manifest["sizes"])
        yield Folder(path, manifest["sha256"], dataclasses.replace(sizes, **cuts))
    finally:
        lock.release()


def as_begun(path: Path, settings: Settings, has_dtype: bool) -> Settings:
    """The settings with what was left open, decided as it was when the folder's run began."""
    if not (path / MANIFEST).is_file():
        return settings
    changes = migrations.run_settings(_read_manifest(path), settings.oracles, has_dtype)
    return dataclasses.replace(settings, **changes)


def describe_sizes(sizes: Sizes) -> dict[str, Json]:
    """The sizes that decide a result's bits."""
    return {name: getattr(sizes, name) for name in ("online_block", "log_block", "batches")}


@contextmanager
def saving_to(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OSError(
            error.errno,
            f"cannot save to resume folder {path}: {error.strerror or error}. "
            "Any earlier save is intact: put this right and make the same call again",
        ) from None


def damaged(file: Path, cause: str) -> ValueError:
    return ValueError(
        f"resume folder {file.parent} is damaged: {file.name} {cause}. Nothing was changed. "
        "Restore the folder from a copy, or name a new one to start again"
    )


def _check_owner(path: Path) -> None:
    if not path.exists():
        return
    if not path.is_dir():
        raise ValueError(f"resume must be a folder, but {path} is a file")
    names = sorted(each.name for each in path.iterdir() if not IGNORED_FILES.fullmatch(each.name))
    if names and not (path / MANIFEST).exists():
        if any(map(SAVED_FILES.fullmatch, names)):
            raise damaged(path / MANIFEST, "is missing")
        raise ValueError(
            f"resume folder {path} holds other files, such as {names[0]}, and no saved run: "
            "name a new or empty folder"
        )


def _write_manifest(path: Path, settings: dict[str, Json], sizes: Sizes) -> None:
    manifest = {
        "format_version": FORMAT_VERSION,
        "versions": versions(),
        "sizes": describe_sizes(sizes),
        "settings": settings,
    }
    with saving_to(path), atomic_path(path / MANIFEST) as scratch:
        scratch.write_text(json.dumps(manifest | {"sha256": digest(manifest)}, indent=1) + "\n")


def _read_manifest(path: Path) -> dict[str, Json]:
    try:
        manifest = json.loads((path / MANIFEST).read_bytes())
        is_newer = manifest["format_version"] > FORMAT_VERSION
    except (ValueError, TypeError, KeyError):
        raise damaged(path / MANIFEST, "cannot be read") from None
    if is_newer:
        raise ValueError(
            f"resume folder {path} has format {manifest['format_version']}, and this release "
            f"reads up to {FORMAT_VERSION}: upgrade hybrid-jax"
        )
    if manifest.get("sha256") != digest({k: v for k, v in manifest.items() if k != "sha256"}):
        raise damaged(path / MANIFEST, "fails its checksum")
    return manifest


def _check_settings(path: Path, saved: Json, wanted: Json) -> None:
    if changes := list(differences(saved, wanted)):
        more = "; and more" if len(changes) > DIFFERENCES_SHOWN else ""
        raise ValueError(
            f"resume folder {path} holds a run with other settings: "
            f"{'; '.join(changes[:DIFFERENCES_SHOWN])}{more}. "
            "Make the same call as before, or name a new folder"
        )
