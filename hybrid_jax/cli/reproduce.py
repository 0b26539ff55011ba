"""`hybrid-jax reproduce`."""

from pathlib import Path
from typing import Annotated

import typer

import hybrid_jax as hj
from hybrid_jax.cli import job, output
from hybrid_jax.paper.names import DEFAULT_EXPERIMENTS, EXPERIMENTS


def reproduce(
    names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="NAME",
            help=f"{', '.join(EXPERIMENTS)} or all. "
            f"By default {' and '.join(DEFAULT_EXPERIMENTS)}, which need no network.",
        ),
    ] = None,
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="Where figures, data and verdicts go.")
    ] = job.DEFAULT_OUT,
    quick: Annotated[
        bool, typer.Option("--quick", help="A few short trials, to see that everything works.")
    ] = False,
    ratings: Annotated[
        Path | None,
        typer.Option(
            metavar="PATH",
            help="MovieLens ratings: a file, folder or zip. By default 100K is downloaded.",
        ),
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="Seeds the trials.")] = 0,
    trials: Annotated[
        int | None, typer.Option(metavar="N", help="In place of the paper's number.")
    ] = None,
    n_online: Annotated[
        int | None, typer.Option(metavar="N", help="Online episodes, in place of the paper's.")
    ] = None,
    resume: job.Resume = None,
    progress: job.ShowProgress = None,
    coordinator: job.Coordinator = None,
    processes: job.Processes = None,
    process_id: job.ProcessId = None,
) -> None:
    """Run the paper's experiments, and judge its claims."""
    chosen, missed = _choose(names or list(DEFAULT_EXPERIMENTS), ratings), []
    with job.joined(coordinator, processes, process_id) as reports:
        for name in chosen if reports else ():
            output.writable_file(out.expanduser() / f"{name}.nc")
        for name in chosen:
            try:
                result = hj.reproduce(
                    name,
                    out=out if reports else None,
                    quick=quick,
                    ratings=ratings,
                    seed=seed,
                    trials=trials,
                    n_online=n_online,
                    resume=resume,
                    progress=progress,
                )
            except OSError as error:
                from hybrid_jax.paper.movielens.download import DataUnavailableError

                if not isinstance(error, DataUnavailableError):
                    raise
                missed.append(error)
            else:
                if reports:
                    output.say(f"{result.attrs['verdicts']}\n{_files(name, out.expanduser())}\n")
        if missed:
            raise OSError(f"movielens did not run: {missed[0]}")


def _choose(names: list[str], ratings: Path | None) -> list[str]:
    from hybrid_jax.support import checks

    names = [
        checks.choice("NAME", n.lower().replace("_", "-"), (*EXPERIMENTS, "all")) for n in names
    ]
    chosen = list(EXPERIMENTS if "all" in names else dict.fromkeys(names))
    if ratings is None:
        return chosen
    if "movielens" not in chosen:
        output.note("warning: --ratings is not used, because movielens is not among the names")
    # It goes first, so that a bad file shows at once rather than after the others.
    return sorted(chosen, key=lambda name: name != "movielens")


def _files(name: str, folder: Path) -> str:
    stems = (name, f"{name}-theory", f"{name}-verdicts")
    files = sorted(file.name for file in folder.iterdir() if file.stem in stems)
    return f"Files in {folder}: {' '.join(files)}"
