"""`hybrid-jax plot`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import hybrid_jax as hj
from hybrid_jax.cli import output

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure

SUFFIXES = (".png", ".pdf", ".svg")


def plot(
    file: Annotated[
        Path, typer.Argument(metavar="FILE.nc", help="Data that run or reproduce wrote.")
    ],
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="PATH",
            help="A .png, .pdf or .svg file, or a folder. By default FILE.png, beside the data.",
        ),
    ] = None,
    theory: Annotated[
        bool, typer.Option("--theory", help="Draw linear or tabular against the theorems.")
    ] = False,
    x: Annotated[
        str | None,
        typer.Option("--x", metavar="NAME", help="For the x-axis: steps, n_offline or a setting."),
    ] = None,
    metric: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A variable to draw. Repeatable.")
    ] = None,
    panels: Annotated[
        list[str] | None, typer.Option(metavar="DIM", help="A panel for each value. Repeatable.")
    ] = None,
    xscale: Annotated[str | None, typer.Option(metavar="linear|log")] = None,
    yscale: Annotated[str | None, typer.Option(metavar="linear|log")] = None,
    width: Annotated[
        str | None, typer.Option(metavar="column|page", help="Size it for a paper.")
    ] = None,
) -> None:
    """Draw a saved result."""
    file = file.expanduser()
    target = (out or file.parent).expanduser()
    if target.is_dir() or not target.suffix:
        target /= f"{file.stem}{'-theory' if theory else ''}.png"
    if target.suffix.lower() not in SUFFIXES:
        raise ValueError(f"--out must end in one of {', '.join(SUFFIXES)}, not {target.suffix}")
    result = _load(file)
    output.writable_file(target)
    figure = hj.plot(
        result,
        x=x,
        metric=metric or None,
        panels=panels or None,
        xscale=xscale,
        yscale=yscale,
        width=width,
        theory=theory,
    )
    save_figure(figure, target)


def save_figure(figure: "Figure", path: Path) -> None:
    with output.writing(path) as scratch:
        figure.savefig(scratch)
    output.say(f"Figure: {path}")


def _load(file: Path) -> "xr.Dataset":
    file.open("rb").close()  # the system's word on a missing file is clearer than netCDF's

    import xarray as xr

    try:
        return xr.load_dataset(file, engine="netcdf4")
    except (OSError, RuntimeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise ValueError(f"{file} is not a netCDF file, or is damaged ({cause})") from None
