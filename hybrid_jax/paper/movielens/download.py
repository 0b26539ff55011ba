"""MovieLens 100K, fetched once into the user's cache."""

import os
import sys
from pathlib import Path

import pooch

from hybrid_jax.maths.disk_cache import cache_folder

URL = "https://files.grouplens.org/datasets/movielens/ml-100k.zip"
MD5 = "0e33842e24a9c977be4e0107933c0723"
TIMEOUT_SECONDS = 10

LICENCE_NOTICE = """\
MovieLens 100K comes from GroupLens Research, University of Minnesota, and is licensed for
research. Cite Harper and Konstan (2015), doi:10.1145/2827872, and imply no endorsement.
Redistribution and commercial use need their permission. The README in the zip has the terms."""


class DataUnavailableError(OSError):
    """MovieLens 100K is not in the cache, and could not be downloaded."""


def fetch_movielens() -> Path:
    """The path of ml-100k.zip, downloaded unless the cache holds an intact copy.

    HYBRID_JAX_CACHE moves the cache, and HYBRID_JAX_MOVIELENS_URL names a mirror. A download
    enters the cache only once its checksum is right. The licence is printed on standard error.
    """
    url = os.environ.get("HYBRID_JAX_MOVIELENS_URL") or URL
    folder = cache_folder() / "movielens"
    print(LICENCE_NOTICE, file=sys.stderr)
    try:
        path = pooch.retrieve(
            url,
            known_hash=f"md5:{MD5}",
            fname="ml-100k.zip",
            path=folder,
            downloader=pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS, chunk_size=1 << 16),
        )
    except (OSError, ValueError) as error:
        raise DataUnavailableError(
            f"could not download MovieLens 100K from {url} into {folder}: {_cause(error)}. "
            "Get ml-100k.zip from https://grouplens.org/datasets/movielens/ and supply it with "
            "--ratings PATH (in Python, ratings=PATH). PATH may also be u.data or its folder."
        ) from error
    return Path(path)


def _cause(error: BaseException) -> str:
    """One line on what went wrong, which requests buries under several wrappers."""
    if not isinstance(error, OSError):  # pooch's only ValueError here is the checksum's
        return "the file that arrived is cut off or corrupt (its checksum is wrong)"
    while inner := error.__cause__ or error.__context__:
        error = inner
    if type(error).__name__ == "IncompleteRead":
        return "the download was cut off"
    return str(error)
