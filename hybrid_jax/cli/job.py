"""The options that `reproduce` and `run` share, and joining the other processes of a job."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from hybrid_jax.cli import output

DEFAULT_OUT = Path("results")
HEARTBEAT_SECONDS = 60

Resume = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="Save progress in this folder, and go on from it."),
]
ShowProgress = Annotated[
    bool | None,
    typer.Option(
        "--progress/--no-progress", help="Show a bar. By default in a terminal, not in a pipe."
    ),
]
Coordinator = Annotated[
    str | None,
    typer.Option(metavar="HOST:PORT", help="To share the work: where process 0 listens."),
]
Processes = Annotated[
    int | None, typer.Option(metavar="N", min=1, help="How many processes share the work.")
]
ProcessId = Annotated[
    int | None, typer.Option(metavar="I", min=0, help="Which of them this is, from 0.")
]


@contextmanager
def joined(
    coordinator: str | None, processes: int | None, process_id: int | None
) -> Iterator[bool]:
    """Yield whether this process prints and writes. An error in one process ends them all."""
    if (coordinator, processes, process_id) == (None, None, None):
        yield True
        return
    if coordinator is None or processes is None or process_id is None:
        raise ValueError("--coordinator, --processes and --process-id must be given together")
    if process_id >= processes:
        raise ValueError(f"--process-id must be below --processes={processes}, not {process_id}")
    if not (address := re.fullmatch(r".+:(\d+)", coordinator)) or not 0 < int(address[1]) < 2**16:
        raise ValueError(f"--coordinator must be HOST:PORT, not {coordinator!r}")

    _connect(coordinator, processes, process_id)
    from hybrid_jax.runner.processes import LostProcessError, together

    try:
        with together():
            yield process_id == 0
    except LostProcessError as error:
        # On an ordinary exit JAX would wait for the lost process, and then abort.
        output.complain(error)
        os._exit(1)


def _connect(coordinator: str, processes: int, process_id: int) -> None:
    import jax

    # That service would swallow the SIGTERM with which a scheduler ends a job.
    jax.config.update("jax_enable_preemption_service", False)
    try:
        jax.distributed.initialize(
            coordinator,
            processes,
            process_id,
            cluster_detection_method="deactivate",
            # JAX would listen on every interface, and its service has no password.
            coordinator_bind_address=os.environ.get("JAX_COORDINATOR_BIND_ADDRESS", coordinator),
            heartbeat_timeout_seconds=HEARTBEAT_SECONDS,
        )
    except jax.errors.JaxRuntimeError as error:
        raise OSError(
            f"--coordinator {coordinator} must be a free port on process 0's machine: {error}"
        ) from None
