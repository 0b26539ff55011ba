"""`hybrid-jax run`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import hybrid_jax as hj
from hybrid_jax.cli import job, output
from hybrid_jax.cli.plot import save_figure

if TYPE_CHECKING:
    import xarray as xr


def run(
    file: Annotated[Path, typer.Argument(metavar="FILE.toml", help="The experiment.")],
    out: Annotated[
        Path,
        typer.Option(
            metavar="DIR",
            help="Where FILE.nc and FILE.png go. A name ending in .nc is the file.",
        ),
    ] = job.DEFAULT_OUT,
    resume: job.Resume = None,
    progress: job.ShowProgress = None,
    coordinator: job.Coordinator = None,
    processes: job.Processes = None,
    process_id: job.ProcessId = None,
) -> None:
    """Run the experiment that a TOML file describes."""
    with job.joined(coordinator, processes, process_id) as reports:
        from hybrid_jax.cli.toml_file import read_experiment
        from hybrid_jax.runner.dataset import write_netcdf

        text, arguments = read_experiment(file.expanduser())
        data = (out if out.suffix == ".nc" else out / f"{file.stem}.nc").expanduser()
        figure = data.with_suffix(".png")
        for path in (data, figure) if reports else ():
            output.writable_file(path)
        if resume is not None:
            arguments["resume"] = resume
        result = hj.run(**arguments, progress=progress).assign_attrs(toml=text)
    if reports:
        write_netcdf(result, data)
        output.say(f"{_summary(result)}\nData: {data}")
        try:
            drawn = hj.plot(result)
        except ValueError as error:  # a sweep too wide for one figure has still run well
            output.note(f"warning: no figure: {error}")
        else:
            save_figure(drawn, figure)


def _summary(result: "xr.Dataset") -> str:
    """A row for each cell, at the last checkpoint."""
    from hybrid_jax.maths.estimates import mean_interval
    from hybrid_jax.paper.verdicts import brief

    unit = "trials"
    if result.sizes.get("env", 1) > 1:
        result, unit = result.mean("trial", keep_attrs=True).rename(env="trial"), "environments"
    result = result.isel(env=0, missing_dims="ignore")
    logs = [dim for dim in ("log_env", "behavior") if dim in result.dims]
    cells = result.isel(episode=-1).stack(cell=("oracle", *logs, "n_offline"))
    rows = [("oracle", *logs, "n_offline", *map(str, cells.data_vars))]
    for index, (oracle, *log, n_offline) in enumerate(cells["cell"].values):
        if n_offline or log == [result[dim].values[0] for dim in logs]:
            estimates = (mean_interval(values[:, index]) for values in cells.data_vars.values())
            shown = (f"{brief(mean)} +/- {brief(high - mean)}" for mean, _, high in estimates)
            names = (str(name) if n_offline else "no log" for name in log)
            rows.append((str(oracle), *names, f"{n_offline:,}", *shown))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    title = (
        f"After {int(cells['episode']):,} online episodes, with 95% intervals "
        f"({unit}: {result.sizes['trial']:,}, seed: {result.attrs['seed']})"
    )
    return "\n".join([title, *("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)])
