"""Saved learners: a zip of `settings.json` and one `.npy` file for each array. No pickle."""

import dataclasses
import json
import zipfile
import zlib
from collections.abc import Callable, Mapping
from typing import Any, Protocol

import numpy as np

from hybrid_jax.core.files import StrPath, atomic_path
from hybrid_jax.core.posterior import PosteriorSampling
from hybrid_jax.families.linear.linucb import LinUCB
from hybrid_jax.families.tabular.ucbvi import UCBVI

FORMAT, VERSION = "hybrid_jax.learner", 1
SETTINGS = "settings.json"
MAX_SETTINGS_BYTES = 2**26
ORACLES = {kind.__name__: kind for kind in (LinUCB, PosteriorSampling, UCBVI)}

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


class Saveable(Protocol):
    _rng: np.random.Generator

    @property
    def oracle(self) -> Any: ...

    def _settings(self) -> dict[str, Any]:
        """What builds an empty learner of the same shape, besides the oracle."""

    def _arrays(self) -> dict[str, np.ndarray]:
        """What has been learned. Loading writes into these arrays."""


def save(path: StrPath, kind: str, learner: Saveable) -> None:
    saved = {
        "format": FORMAT,
        "version": VERSION,
        "kind": kind,
        "learner": learner._settings(),
        "oracle": {"type": type(learner.oracle).__name__} | dataclasses.asdict(learner.oracle),
        "random": learner._rng.bit_generator.state,
    }
    with (
        atomic_path(path) as scratch,
        zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        archive.writestr(SETTINGS, json.dumps(saved))
        for name, array in learner._arrays().items():
            with archive.open(f"{name}.npy", "w") as member:
                by_rows = np.asarray(array, order="C")
                np.lib.format.write_array(member, by_rows, version=(1, 0), allow_pickle=False)


def load(path: StrPath, builders: Mapping[str, Callable[..., Saveable]]) -> Any:
    """Build an empty learner of the file's kind, which checks the settings, and then fill it."""
    with open(path, "rb") as file:  # noqa: PTH123
        try:
            archive = zipfile.ZipFile(file)
            saved = _read_settings(archive)
        except DAMAGE as error:
            raise ValueError(f"{path} is not a saved learner, or is damaged: {error}") from None
        if saved["version"] > VERSION:
            raise ValueError(
                f"{path} is in format version {saved['version']}, which is newer than this "
                f"release's {VERSION}: upgrade hybrid-jax"
            )
        try:
            if saved["kind"] in builders:
                return _fill(archive, saved, builders[saved["kind"]])
        except DAMAGE as error:
            raise ValueError(f"{path} is damaged: {error}") from None
    raise ValueError(f"{path} holds a {saved['kind']} learner, not a {' or '.join(builders)} one")


def _read_settings(archive: zipfile.ZipFile) -> dict[str, Any]:
    with archive.open(SETTINGS) as member:
        saved = json.loads(member.read(MAX_SETTINGS_BYTES))
    if saved["format"] != FORMAT or not isinstance(saved["version"], int):
        raise ValueError(f"its format is {saved['format']!r}, version {saved['version']!r}")
    return saved


def _fill(archive: zipfile.ZipFile, saved: dict[str, Any], build: Callable[..., Saveable]) -> Any:
    settings = dict(saved["oracle"])
    learner = build(oracle=ORACLES[settings.pop("type")](**settings), **saved["learner"])
    learner._rng.bit_generator.state = saved["random"]
    for name, array in learner._arrays().items():
        with archive.open(f"{name}.npy") as member:
            # The header is checked first, so that a file cannot ask for more memory than is due.
            np.lib.format.read_magic(member)
            shape, by_columns, dtype = np.lib.format.read_array_header_1_0(member)
            if shape != array.shape or by_columns or not np.can_cast(dtype, array.dtype, "equiv"):
                raise ValueError(f"{name} is {dtype}{list(shape)}, which does not fit its settings")
            array[...] = np.frombuffer(member.read(array.nbytes + 1), dtype).reshape(shape)
        if not np.isfinite(array).all():
            raise ValueError(f"{name} is not finite")
    return learner
