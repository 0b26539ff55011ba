"""What a log's counts and bounds settle, and whether there is enough of it to go on."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from hybrid_jax.auditing.fit.case import Case, RatedActions
from hybrid_jax.auditing.limits import FEWEST_EPISODES, FEWEST_SHOWN
from hybrid_jax.auditing.phrases import count

# Rules of thumb. Below them, the noise in a single row can decide which action looks best.
ROWS_PER_UNKNOWN = 5
EVENTS_PER_ACTION = 10


def coverage(case: Case) -> tuple[pd.DataFrame, float]:
    """A row for each arm, or state and action, and the fraction of undecided decisions."""
    cells = case.cells()
    choices, undecided = weigh_choices(cells.ratings, cells.weights)
    table = _totals(cells.of_rows, case.log.rewards, len(cells.labels))
    return table.join(choices.groupby(cells.of_choices).mean()).set_axis(cells.labels), undecided


def _totals(cells: Int[np.ndarray, " n"], rewards: Float[np.ndarray, " n"], n: int) -> pd.DataFrame:
    """The rows and the mean reward of each arm, or pair. The mean of a few is masked."""
    rows, sums = np.bincount(cells, minlength=n), np.bincount(cells, rewards, minlength=n)
    means = sums / np.where(rows >= FEWEST_SHOWN, rows, np.nan)
    return pd.DataFrame({"rows": rows, "mean_reward": means})


def weigh_choices(
    ratings: RatedActions, weights: Float[np.ndarray, "places groups"]
) -> tuple[pd.DataFrame, float]:
    """What bounds settle: a row for each group and action, and the fraction of undecided decisions.

    An action is a contender wherever its upper bound reaches the best lower bound.

    >>> ratings = RatedActions(*np.reshape([[1, 0, 0], [2, 3, 0.5], [1, 0, 0]], (3, 1, 1, 3)))
    >>> weigh_choices(ratings, np.ones((1, 1)))[0]["contender"].tolist()
    [1.0, 1.0, 0.0]
    """
    lower, upper, recommended = ratings
    contender = (recommended > 0) | (upper >= lower.max(axis=-1, keepdims=True))
    undecided = weights * (contender.sum(axis=-1) > 1)
    # A state that the log never acted in has no steps to average over, so all count alike.
    within = np.where(weights.any(axis=0), weights, 1.0)
    table = {
        name: (np.einsum("pg,pga->ag", within, part) / within.sum(axis=0)).T.ravel()
        for name, part in [("recommended", recommended), ("contender", contender)]
    }
    return pd.DataFrame(table), float(undecided.sum() / weights.sum())


def safest(case: Case) -> pd.DataFrame:
    """The commonest recommendation in each group, and how many are `tied` so."""
    places, (lower, upper, recommended) = case.groups()
    chosen = (np.arange(len(lower)), recommended.argmax(axis=1))
    lower, upper = np.clip([lower, upper], *case.possible)
    return pd.DataFrame(
        {
            "recommended": np.array(case.actions, object)[chosen[1]],
            "tied": (recommended > recommended[chosen][:, None] - 1e-9).sum(axis=1),
            "fraction": recommended[chosen],
            "lower": lower[chosen],
            "upper": upper[chosen],
        },
        index=places,
    )


def shortfalls(
    size: int, rewards: Float[np.ndarray, " n"], n_actions: int, n_unknowns: int, episodic: bool
) -> Iterator[tuple[str, float]]:
    r"""The ways in which a log is too thin, each with how many times as large it must be.

    >>> [(reason, _)] = shortfalls(1000, np.repeat([0.0, 1.0], [988, 12]), 4, 4, episodic=False)
    >>> print(reason.replace(". ", ".\n"))
    Only 12 of the 1,000 rows have a reward other than 0.
    Comparing 4 arms takes at least 40, or about 3,300 rows at this rate.
    """
    if size < FEWEST_EPISODES:
        yield (
            f"The log holds only {count(size, 'episode' if episodic else 'row')}, and no figure "
            f"is given for fewer than {FEWEST_EPISODES}.",
            FEWEST_EPISODES / size,
        )
    usual, events = usual_reward(rewards)
    if 0 < events < EVENTS_PER_ACTION * n_actions and len(rewards) - events >= max(
        events, FEWEST_SHOWN
    ):
        needed = float(f"{EVENTS_PER_ACTION * n_actions * len(rewards) / events:.2g}")
        yield (
            f"Only {events:,} of the {len(rewards):,} rows {'has' if events == 1 else 'have'} a "
            f"reward other than {usual:g}. Comparing "
            f"{count(n_actions, 'action' if episodic else 'arm')} takes at least "
            f"{EVENTS_PER_ACTION * n_actions:,}, or about {needed:,.0f} rows at this rate.",
            EVENTS_PER_ACTION * n_actions / events,
        )
    if len(rewards) < ROWS_PER_UNKNOWN * n_unknowns:
        yield (
            f"The model has {count(n_unknowns, 'unknown')} "
            f"({'states × actions' if episodic else 'arms × features'}), which take at least "
            f"{ROWS_PER_UNKNOWN * n_unknowns:,} rows to learn.",
            ROWS_PER_UNKNOWN * n_unknowns / len(rewards),
        )


def usual_reward(rewards: Float[np.ndarray, " n"]) -> tuple[float, int]:
    """The commonest reward, and how many rows have another: for clicks, 0 and the clicks."""
    values, counts = np.unique(rewards, return_counts=True)
    return float(values[counts.argmax()]), int(len(rewards) - counts.max())
