"""Arrays that a TOML file names: "file.npy", "file.npz" or "file.npz:name"."""

import math
import re
import zipfile
import zlib
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from hybrid_jax.support import checks

REFERENCE = re.compile(r"(?P<single>.+\.npy)|(?P<archive>.+\.npz)(:(?P<name>.+))?", re.IGNORECASE)


def load_array(key: str, reference: str, folder: Path) -> np.ndarray:
    """From an archive, the array named after the colon, or else the one named `key`."""
    if not (parts := REFERENCE.fullmatch(reference)):
        raise ValueError(
            f'{key} must be a list of numbers, "FILE.npy", "FILE.npz" or "FILE.npz:NAME", '
            f"not {reference!r}"
        )
    path = folder / Path(parts["single"] or parts["archive"]).expanduser()
    try:
        if parts["single"]:
            with path.open("rb") as stream:
                return _read(stream)
        with zipfile.ZipFile(path) as archive:
            names = [name.removesuffix(".npy") for name in archive.namelist()]
            name = checks.choice("the array's name", parts["name"] or key, names)
            with archive.open(f"{name}.npy") as member:
                return _read(member)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise ValueError(f"cannot read {key} from {path}: {cause}") from None


def _read(stream: IO[bytes]) -> np.ndarray:
    """The header comes first, so that what is too large is refused before it is unpacked."""
    is_first_version = npy.read_magic(stream) == (1, 0)
    read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
    shape, _, dtype = read_header(stream)
    if dtype.kind not in "biuf":
        raise ValueError(f"it must hold real numbers, not {dtype}. Pickles are never loaded")
    checks.integer("its number of entries", math.prod(shape), 0, checks.MAX_TABLE_ENTRIES)
    stream.seek(0)
    return npy.read_array(stream, allow_pickle=False)
