"""Reading a log of past decisions from tables, Vowpal Wabbit's files or a Minari dataset."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, Literal, NamedTuple

from hybrid_jax.data import minari_datasets
from hybrid_jax.data.bandit_log import BanditLog
from hybrid_jax.data.column_names import ARM
from hybrid_jax.data.encoding import MAX_FEATURES
from hybrid_jax.data.episodic_log import EpisodicLog
from hybrid_jax.data.labels import as_label
from hybrid_jax.data.log import Label
from hybrid_jax.data.read_context import as_written
from hybrid_jax.data.read_decisions import read_decisions
from hybrid_jax.data.read_episodes import read_episodes
from hybrid_jax.data.read_vectors import read_vectors, vector_columns
from hybrid_jax.data.roles import EPISODIC_ROLES, Roles, missing_by_role
from hybrid_jax.data.tables.cells import Request
from hybrid_jax.data.tables.files import find_sources
from hybrid_jax.data.tables.table import Table, read_table
from hybrid_jax.data.vector_log import VectorLog
from hybrid_jax.data.vowpal_wabbit.reader import is_vowpal_wabbit, read_vowpal_wabbit
from hybrid_jax.support import checks
from hybrid_jax.support.checks import listing

Missing = Literal["error", "drop", "fill"]
LABELS = ("action", "available", "id", "episode", "state", "next_state")


class Kind(NamedTuple):
    """A kind of log, with the arguments that it needs and the others that it takes."""

    name: str
    needs: tuple[str, ...]
    takes: tuple[str, ...]
    read: Callable[[Table, Roles], BanditLog | EpisodicLog | VectorLog]


DECISIONS = Kind(
    "a log of single decisions",
    ("action", "reward"),
    (
        *("context", "categorical", "max_levels", "propensity", "available", "id", "time"),
        *("position", "rewards", "default_reward", "arms", "arm_features", "arm_columns"),
    ),
    read_decisions,
)
EPISODES = Kind(
    "an episodic log",
    ("action", "reward", "state", "next_state"),
    (*EPISODIC_ROLES, "arms", "default_reward", "max_levels"),
    read_episodes,
)
VECTORS = Kind("a log of vector observations", ("action", "reward"), EPISODES.takes, read_vectors)


def read_log(
    source: object,
    *,
    action: str | None = None,
    reward: str | None = None,
    context: str | Iterable[str] | None = None,
    propensity: str | None = None,
    available: str | None = None,
    id: str | None = None,
    time: str | None = None,
    position: str | None = None,
    rewards: object = None,
    default_reward: float | None = None,
    categorical: str | Iterable[str] | None = None,
    arms: Iterable[Label] | None = None,
    episode: str | None = None,
    state: str | Iterable[str] | None = None,
    next_state: str | Iterable[str] | None = None,
    terminated: str | None = None,
    step: str | None = None,
    missing: Missing | Mapping[str, Missing] = "error",
    decimal: Literal[".", ","] | None = None,
    encoding: str = "utf-8",
    cost: str | None = None,
    arm_features: object = None,
    arm_columns: Mapping[str, str] | None = None,
    max_levels: int | None = None,
    sheet: str | None = None,
) -> BanditLog | EpisodicLog | VectorLog:
    """Read past decisions, one a row. Naming `state` and `next_state` reads episodes.

    Args:
        source: A CSV, TSV, JSON Lines (any of them gzipped), xlsx or Parquet file; a folder, a
            pattern or a list of such files; or a data frame. Vowpal Wabbit's files, and a Minari
            dataset or its folder, need no other argument.
        action: The column of the arm or action taken: strings or numbers, 100,000 at most.
        reward: The column of rewards: real numbers.
        context: The columns known before the decision. Numbers are standardised and categories
            one-hot encoded, after an intercept: 1,000 features at most. "user.age" names a part
            of a nested column.
        propensity: The column of the probability with which the logged arm was chosen.
        available: The column that lists the arms on offer. A missing value means all of them.
        id: The column of each decision's id. Rows that repeat one exactly count once.
        time: The column of when it was made: timestamps, or plain numbers.
        position: The column of its place in a slate, which tells apart rows that share an id.
        rewards: Another table, with the columns named by `id` and `reward`. A decision earned
            the sum of the rows that have its id.
        default_reward: What a decision with no reward earned.
        categorical: Context columns that are categories as written, even if they hold numbers.
        arms: Every arm or action, if some were never logged.
        episode, state, next_state: The columns of an episodic log. Without `episode`, an episode
            is a run of rows that each start where the last one ended. Lists of columns for
            `state` and `next_state` read vectors of real numbers, as a `VectorLog`.
        terminated: The column that is true where nothing can follow. A time limit is no
            termination. Without this column, no episode ends.
        step: The column that orders each episode's rows, if the table does not.
        missing: Whether a row with a missing value is an error, or is dropped and counted in
            the log's `dropped`. Or "fill": a context may then lack values, here and in a learner.
            A dict gives each role its own, as in {"reward": "drop", "context": "fill"}.
        decimal: The decimal mark, for numbers such as 1,234 that leave it open.
        encoding: Of a text file.
        cost: In place of `reward`, a column of costs. A reward is minus its cost.
        arm_features: A data frame indexed by the arms' labels, or a file with those in a column
            named like `action`. Its other columns describe the arms, which then teach each other.
        arm_columns: Features of the arms that change between decisions, each with the pattern of
            its columns' names, as in {"price": "price_{arm}"}.
        max_levels: A category keeps so many of its commonest levels, and the rest count as one.
            By default, as many as fit.
        sheet: Of a workbook, if more than one has the columns.

    >>> table = {"arm": ["red", "blue", "red"], "price": [1.5, 2.0, 4.0], "sold": [1, 0, 0]}
    >>> read_log(table, action="arm", reward="sold", context=["price"])
    BanditLog(3 rows; 2 arms: 'blue', 'red'; 2 features; no propensities)
    """
    if cost is not None and reward is not None:
        raise ValueError("give reward= or cost=, but not both")
    if isinstance(arms, str | int | float):
        raise TypeError(f"arms must be a list of labels, not {arms!r}")
    if max_levels is not None:
        max_levels = checks.integer("max_levels", max_levels, 1, MAX_FEATURES - 2)
    named = {"action": action, "reward": reward if cost is None else cost, "id": id, "time": time}
    named |= {"propensity": propensity, "available": available, "position": position}
    vectors = vector_columns(state, next_state)
    states: Any = (None, None) if vectors else (state, next_state)
    named |= dict(zip(EPISODIC_ROLES, (episode, *states, terminated, step), strict=True))
    roles = Roles(
        columns={role: name for role, name in named.items() if name is not None},
        context=_names(context),
        categorical=_names(categorical),
        missing=missing_by_role(missing),
        arms=None if arms is None else [as_label("arms", arm) for arm in arms],
        max_levels=max_levels,
        is_cost=cost is not None,
        default_reward=checks.optional_number("default_reward", default_reward, -float("inf")),
        rewards=rewards,
        arm_features=arm_features,
        arm_columns=_patterns(arm_columns),
        vectors=vectors,
    )
    options: dict[str, object] = {"context": roles.context or None, "arms": arms}
    options |= {"categorical": roles.categorical or None, "default_reward": default_reward}
    options |= {"rewards": rewards, "arm_features": arm_features, "arm_columns": arm_columns}
    given = [*roles.columns, *vectors, *(x for x, value in options.items() if value is not None)]
    mark = None if decimal is None else checks.choice("decimal", decimal, (".", ","))
    request = Request(encoding=encoding, decimal=mark, sheet=sheet)

    if minari_datasets.is_dataset(source):
        if given:
            raise ValueError("a Minari dataset has no columns or arms to name: pass it alone")
        return minari_datasets.read(source)
    sources = find_sources(source)
    if not roles.columns and is_vowpal_wabbit(sources, request):
        _refuse_others(
            "Vowpal Wabbit's file", given, ("context", "categorical", "arms", "arm_features")
        )
        return read_vowpal_wabbit(sources, roles, request)
    kind = VECTORS if vectors else EPISODES if roles.columns.keys() & EPISODIC_ROLES else DECISIONS
    _refuse_others(kind.name, given, (*kind.needs, *kind.takes))
    if absent := [role for role in kind.needs if role not in roles.columns]:
        table = read_table(sources[:1], request)
        raise TypeError(
            f"read_log needs {' and '.join(f'{role}=' for role in absent)} to name columns of "
            f"{table.name}, which has {listing(table.header, 100)}"
        )
    return kind.read(_table(sources, roles, request), roles)


def _table(sources: list[Any], roles: Roles, request: Request) -> Table:
    if roles.rewards is not None and "id" not in roles.columns:
        raise TypeError("read_log needs id= to join rewards= to the decisions")
    own = {x: name for x, name in roles.columns.items() if x != "reward" or roles.rewards is None}
    labels = [*(own[role] for role in LABELS if role in own), *as_written(roles.context, roles)]
    listed = [
        (x, name)
        for x, names in {"context": roles.context, **roles.vectors}.items()
        for name in names
    ]
    request = replace(request, names=[*own.values(), *(name for _, name in listed)], labels=labels)
    drops = set(roles.missing.values()) == {"drop"} and roles.default_reward is None
    patterns = list(roles.arm_columns.values())
    table = read_table(sources, replace(request, patterns=patterns, drops_short_rows=drops))
    seen: dict[Any, str] = {}
    for role, name in [*own.items(), *listed]:
        # When and where a decision is shown are known beforehand, so they may be contexts too.
        if seen.get(heading := table.headings[name], "time") not in ("time", "position"):
            raise ValueError(f"{heading!r} is named twice: as {seen[heading]} and as {role}")
        seen[heading] = role
    return table


def _refuse_others(kind: str, given: list[str], takes: tuple[str, ...]) -> None:
    if others := [name for name in given if name not in takes]:
        raise ValueError(f"{kind} takes no {' or '.join(f'{name}=' for name in others)}")


def _names(given: Any) -> list[Any]:
    return [] if given is None else [given] if isinstance(given, str | int) else list(given)


def _patterns(given: object) -> dict[str, str]:
    if given is None:
        return {}
    if not isinstance(given, Mapping) or not all(str(x).count(ARM) == 1 for x in given.values()):
        raise TypeError(
            f"arm_columns must give each feature a pattern with {ARM} in it, as in "
            f"{{'price': 'price_{ARM}'}}, not {given!r}"
        )
    return {str(name): str(pattern) for name, pattern in given.items()}
