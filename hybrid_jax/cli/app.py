"""The commands, under one name."""

from typing import Annotated

import typer

import hybrid_jax
from hybrid_jax.cli.audit import audit
from hybrid_jax.cli.output import say
from hybrid_jax.cli.plot import plot
from hybrid_jax.cli.reproduce import reproduce
from hybrid_jax.cli.run import run

COMMANDS = (reproduce, run, plot, audit)

app = typer.Typer(
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in COMMANDS:
    app.command()(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        say(f"hybrid-jax {hybrid_jax.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Hybrid reinforcement learning: start from a log of past decisions, then learn online."""
