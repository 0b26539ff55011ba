"""Finding the ratings in a file, a folder or a zip."""

import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath

FILE_NAMES = ("u.data", "ratings.dat", "ratings.csv")
MAX_BYTES = 100_000_000


@contextmanager
def ratings_file(path: Path) -> Iterator[tuple[Path, str]]:
    """Yield the ratings as a plain file on disk, with the name that messages should give it."""
    if not path.exists():
        raise FileNotFoundError(f"cannot read ratings: there is no file or folder {path}")
    if path.is_dir():
        # One level down too, because the published zips unpack into a folder of their own.
        inside = (entry for pattern in ("*", "*/*") for entry in path.glob(pattern))
        path /= _choose(path, (entry.relative_to(path).as_posix() for entry in inside))
    if path.suffix.lower() == ".zip" or zipfile.is_zipfile(path):
        with tempfile.TemporaryDirectory() as scratch:
            yield _extract(path, Path(scratch))
    else:
        _check_size(str(path), path.stat().st_size)
        yield path, str(path)


def _extract(archive: Path, folder: Path) -> tuple[Path, str]:
    try:
        with zipfile.ZipFile(archive) as zipped:
            member = _choose(archive, zipped.namelist())
            name, target = f"{member} in {archive}", folder / PurePath(member).name
            _check_size(name, zipped.getinfo(member).file_size)
            with zipped.open(member) as packed, target.open("wb") as unpacked:
                shutil.copyfileobj(packed, unpacked)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise ValueError(f"{archive} is cut off, corrupt or encrypted: {error}") from None
    return target, name


def _choose(container: Path, names: Iterable[str]) -> str:
    found = sorted(name for name in names if PurePath(name).name.lower() in FILE_NAMES)
    if not found:
        raise FileNotFoundError(
            f"{container} holds no {', '.join(FILE_NAMES[:-1])} or {FILE_NAMES[-1]}. Give the "
            "path of the ratings file itself, saved as text or CSV."
        )
    if len(found) > 1:
        raise ValueError(
            f"{container} holds several ratings files ({', '.join(found)}). Give the path of one."
        )
    return found[0]


def _check_size(name: str, size: int) -> None:
    if size > MAX_BYTES:
        raise ValueError(
            f"{name} is too large: {size / 1e6:,.0f} MB, and the limit is {MAX_BYTES / 1e6:g} MB. "
            "Use MovieLens 100K or 1M, or a sample of the users."
        )
