"""`hybrid-jax audit`."""

import glob
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import hybrid_jax as hj
from hybrid_jax.auditing.destinations import destination
from hybrid_jax.cli import output
from hybrid_jax.support.warn import collected

EXAMPLE_COLUMNS: dict[str, Any] = {
    "action": "offer",
    "reward": "profit",
    "context": ["age", "device"],
    "propensity": "propensity",
}
KEYWORDS = (
    "action|reward|context|propensity|categorical|arms|episode|state|next_state|terminated|step|"
    "missing|decimal|encoding|cost|arm_features|max_levels|sheet|available|id|time|position|"
    "rewards|default_reward|arm_columns"
)
# Quoted text is matched too, so that a user's own "step=3" is passed over.
SPELLED_FOR_PYTHON = re.compile(
    rf"""\b(?P<name>{KEYWORDS})=(?:'(?P<value>[^']*)'|(?P<number>\d+))?"""
    r"|^(?P<first>horizon|out)(?= (?:must|is) )"
    r"""|(?<!\w)'[^']*'|"[^"]*\""""
)


def _column(meaning: str) -> Any:
    return typer.Option(metavar="COLUMN", help=meaning)


def _names(meaning: str) -> Any:
    return typer.Option(metavar="A,B,…", help=meaning)


def audit(
    log: Annotated[
        Path | None,
        typer.Argument(
            metavar="LOG",
            help="A CSV, JSON Lines, xlsx, Parquet or Vowpal Wabbit file; a folder; or a pattern.",
        ),
    ] = None,
    action: Annotated[str | None, _column("The arm or action that was taken.")] = None,
    reward: Annotated[str | None, _column("What it earned.")] = None,
    cost: Annotated[str | None, _column("In place of --reward: what it cost.")] = None,
    context: Annotated[
        list[str] | None, _names(r"Columns known beforehand. Write a comma in a name as \,")
    ] = None,
    propensity: Annotated[str | None, _column("The probability of the logged arm.")] = None,
    available: Annotated[str | None, _column("The arms that were on offer.")] = None,
    id: Annotated[str | None, _column("Each decision's id. Repeats count once.")] = None,
    time: Annotated[str | None, _column("When it was made.")] = None,
    position: Annotated[str | None, _column("Its place in a slate.")] = None,
    rewards: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Another table of rewards, which are summed by --id."),
    ] = None,
    default_reward: Annotated[
        float | None, typer.Option(metavar="X", help="What a decision with no reward earned.")
    ] = None,
    out: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="PATH",
            help="A folder or an .html page; .json for the numbers; .csv for the coverage table. "
            "May be repeated. By default NAME-audit.html, here.",
        ),
    ] = None,
    example: Annotated[
        bool, typer.Option("--example", help="Audit a small synthetic log in place of LOG.")
    ] = False,
    categorical: Annotated[
        list[str] | None, _names("Context columns whose numbers are categories.")
    ] = None,
    arms: Annotated[list[str] | None, _names("Every arm, if some were never logged.")] = None,
    arm_features: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A row for each arm, named in a column like --action."),
    ] = None,
    arm_columns: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=PATTERN,…", help="Columns for each arm: price=price_{arm}."),
    ] = None,
    max_levels: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="A category's commonest levels to keep.")
    ] = None,
    sheet: Annotated[str | None, typer.Option(metavar="NAME", help="Of a workbook.")] = None,
    episode: Annotated[str | None, _column("Episodic logs: the episode's id.")] = None,
    state: Annotated[str | None, _column("Episodic logs: the state.")] = None,
    next_state: Annotated[str | None, _column("Episodic logs: the state that followed.")] = None,
    terminated: Annotated[
        str | None, _column("Episodic logs: true at a termination. A time limit is not one.")
    ] = None,
    step: Annotated[str | None, _column("Episodic logs: the order within an episode.")] = None,
    horizon: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Steps in an episode. By default the longest's."),
    ] = None,
    stationary: Annotated[
        bool | None,
        typer.Option(
            help="Whether episodes are the same at every step. By default a test decides."
        ),
    ] = None,
    missing: Annotated[
        list[str] | None,
        typer.Option(
            metavar="RULE",
            help="For a missing value: error (the default), drop or fill. Or a rule for each "
            "role, as in reward=drop,context=fill.",
        ),
    ] = None,
    decimal: Annotated[
        Literal[".", ","] | None, typer.Option(help="The decimal mark, if numbers leave it open.")
    ] = None,
    encoding: Annotated[str, typer.Option(metavar="NAME", help="Of a text file.")] = "utf-8",
    n_online: Annotated[
        int | None,
        typer.Option(
            min=0,
            max=1_000_000,
            metavar="N",
            help="Decisions or episodes to forecast; 0 for none. By default 10,000 or 1,000.",
        ),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, metavar="N", help="For the split and forecast.")] = 0,
) -> None:
    """Say whether to deploy, keep exploring or collect more, and write a page about a log.

    To try it: hybrid-jax audit --example
    """
    if example == (log is not None):
        raise ValueError("name one log to audit, or else pass --example to try a synthetic one")
    given: dict[str, Any] = {
        "action": action,
        "reward": reward,
        "context": _split(context),
        "propensity": propensity,
        "categorical": _split(categorical),
        "arms": _labels(_split(arms)),
        "episode": episode,
        "state": state,
        "next_state": next_state,
        "terminated": terminated,
        "step": step,
        "cost": cost,
        "arm_features": arm_features,
        "max_levels": max_levels,
        "sheet": sheet,
        "available": available,
        "id": id,
        "time": time,
        "position": position,
        "rewards": rewards,
        "default_reward": default_reward,
        "arm_columns": _pairs("--arm-columns", arm_columns),
        "missing": missing[-1]
        if missing and "=" not in missing[-1]
        else _pairs("--missing", missing),
    }
    options = {name: value for name, value in given.items() if value is not None}
    with _naming_flags():
        if log is None:
            title, source, options = "the example log", hj.example_log(), EXAMPLE_COLUMNS | options
            targets = _targets(out or [Path("example-audit.html")], [])
        else:
            source = log.expanduser()
            files = [source] if source.exists() else list(map(Path, glob.glob(str(source))))  # noqa: PTH207
            (files or [source])[0].stat()  # before anything is loaded or written
            title = source.resolve().name
            stem = re.sub(r"[*?\[\]]", "", title.split(".")[0]) or "log"
            inputs = [*files, *filter(None, [arm_features, rewards])]
            targets = _targets(out or [Path(f"{stem}-audit.html")], inputs)
        with collected() as warned:
            read = hj.read_log(source, decimal=decimal, encoding=encoding, **options)
        report = hj.audit(
            read,
            title=title,
            n_online=n_online,
            horizon=horizon,
            stationary=stationary,
            seed=seed,
            quiet=True,
            cautions=warned,
        )
    report = replace(report, cautions=tuple(map(_with_flags, report.cautions)))
    output.say(f"{report}\n")
    for target in targets:
        with output.writing(target) as scratch:
            report.save(scratch)
        output.say(f"Wrote {target}")


def _targets(paths: list[Path], inputs: list[Path]) -> list[Path]:
    targets = list(map(destination, paths))
    for target in targets:
        # Resolving sees through links and "..", and `samefile` through a disk that ignores case.
        place = target.resolve()
        parts = [place, *_data_folder(place)]
        if any(x.exists() and log.exists() and x.samefile(log) for x in parts for log in inputs):
            raise ValueError(f"--out {target} would write over the log: choose another path")
    return list(map(output.writable_file, targets))


def _data_folder(place: Path) -> list[Path]:
    """The folders that may be a log, if `place` is a file of data that one already holds."""
    return list(place.parents) if place.exists() and place.suffix in (".json", ".csv") else []


def _split(values: list[str] | None) -> list[str] | None:
    r"""Names given as --flag a,b or as --flag a --flag b.

    >>> _split([r"age, price\, net", "city"])
    ['age', 'price, net', 'city']
    """
    names = (name.strip() for value in values or [] for name in re.split(r"(?<!\\),", value))
    return [name.replace(r"\,", ",") for name in names if name] or None


def _pairs(flag: str, values: list[str] | None) -> dict[str, str] | None:
    """What was given as --flag a=1,b=2."""
    pairs = [item.partition("=") for item in _split(values) or []]
    for name in (name for name, sign, _ in pairs if not sign):
        raise ValueError(f"{flag} takes NAME=VALUE, not {name!r}")
    return {name.strip(): value.strip() for name, _, value in pairs} or None


def _labels(names: list[str] | None) -> list[Any] | None:
    """Numbers, if all are, as they would be in a file."""
    if names and all(re.fullmatch(r"-?(0|[1-9][0-9]*)(\.[0-9]*[1-9])?", name) for name in names):
        return [float(name) if "." in name else int(name) for name in names]
    return names


def _with_flags(message: str) -> str:
    """Reword for the command line: missing='drop' becomes --missing drop."""

    def flag(match: re.Match[str]) -> str:
        if not (name := match["name"] or match["first"]):
            return match[0]
        return f"--{name.replace('_', '-')} {match['value'] or match['number'] or ''}".strip()

    return SPELLED_FOR_PYTHON.sub(flag, message).replace("read_log needs", "audit needs", 1)


@contextmanager
def _naming_flags() -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError) as error:
        raise ValueError(_with_flags(str(error))) from error
