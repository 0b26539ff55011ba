"""What the processes of one `jax.distributed` job say to each other.

They take turns of one kind, `exchange`, about once a second. A process that fails can therefore
always say so in its next turn, and none waits long for one that is gone. Alone, a process just
hears itself.
"""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

import jax
import numpy as np
from jax.experimental import multihost_utils
from jaxtyping import Shaped

from hybrid_jax.core.records import Json

MESSAGE_BYTES = 8192
# JSON spends at most 12 bytes on a character.
ERROR_CHARACTERS = 600


class ProcessError(RuntimeError):
    """Another process of the job failed."""


class LostProcessError(ProcessError):
    """Another process of the job is gone, without a word."""


def exchange(**news: Json) -> list[dict[str, Json]]:
    """Every process's news, in order. Raise if one reports a failure."""
    if jax.process_count() == 1:
        return [news]
    message = np.frombuffer(json.dumps(news).encode().ljust(MESSAGE_BYTES), "uint8")
    heard = [json.loads(row.tobytes()) for row in gather(message)]
    for index, theirs in enumerate(heard):
        if "error" in theirs:
            raise ProcessError(f"process {index} failed with {theirs['error']}")
    return heard


def gather(own: Shaped[np.ndarray, "n"]) -> Shaped[np.ndarray, "processes n"]:
    """Every process's array, bit for bit."""
    try:
        return multihost_utils.process_allgather(own.view("uint8")).view(own.dtype)
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        raise LostProcessError(f"lost contact with another process: {error}") from None


def agree(facts: Mapping[str, Json]) -> None:
    """Raise in all processes unless they hold the same JSON data."""
    heard = exchange(**{name: digest(fact)[:16] for name, fact in facts.items()})
    for index, theirs in enumerate(heard):
        if names := [name for name in heard[0] | theirs if theirs.get(name) != heard[0].get(name)]:
            raise ValueError(
                f"all processes must make the same call, but process {index} differs from "
                f"process 0 in {', '.join(names)}"
            )


@contextmanager
def together() -> Iterator[None]:
    """Leave the block only when all processes do. An error in one becomes an error in all."""
    exchange()  # the first turn connects the processes, and would not wait long for a slow one
    try:
        yield
    except BaseException as error:
        # The others listen for one turn only, however deeply these blocks are nested.
        if not isinstance(error, ProcessError) and not hasattr(error, "announced"):
            vars(error)["announced"] = True
            with suppress(ProcessError):
                exchange(error=f"{type(error).__name__}: {error}".rstrip(": ")[:ERROR_CHARACTERS])
        raise
    exchange()


def digest(data: Json) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()
