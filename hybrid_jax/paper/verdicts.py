"""Verdicts on claims: how they are reached, stored in a result, and printed."""

import textwrap
from collections.abc import Sequence
from typing import Literal, NamedTuple

import pandas as pd
import xarray as xr

from hybrid_jax.maths.estimates import MeanInterval

Outcome = Literal["holds", "unresolved", "contradicted"]


class Verdict(NamedTuple):
    """A row of the table.

    Attributes:
        evidence: What was measured, and under which exploration rule.
        comparison: Which difference `estimate` is of.
    """

    claim: str
    evidence: str
    comparison: str
    estimate: MeanInterval
    outcome: Outcome


def is_positive(difference: MeanInterval) -> Outcome:
    """The verdict on a claim that a difference is above 0."""
    if difference.low > 0:
        return "holds"
    return "contradicted" if difference.high < 0 else "unresolved"


def is_within(difference: MeanInterval, margin: float) -> Outcome:
    """The verdict on a claim that a difference is between −`margin` and `margin`."""
    if -margin < difference.low and difference.high < margin:
        return "holds"
    return "contradicted" if difference.low > margin or difference.high < -margin else "unresolved"


def weakest(differences: dict[str, MeanInterval]) -> tuple[str, MeanInterval]:
    """Of differences that a claim needs to be positive, the one that speaks least for it."""

    def support(name: str) -> tuple[int, float, float]:
        mean, low, high = difference = differences[name]
        rank = ("contradicted", "unresolved", "holds").index(is_positive(difference))
        return rank, mean / (high - low) if high > low else mean, mean

    name = min(differences, key=support)
    return name, differences[name]


def with_verdicts(
    result: xr.Dataset, verdicts: Sequence[Verdict], notes: Sequence[str]
) -> xr.Dataset:
    """`result` with the table along a `claim` dimension, and as text in `attrs["verdicts"]`."""
    claims, evidence, comparisons, estimates, outcomes = map(list, zip(*verdicts, strict=True))
    means, lows, highs = map(list, zip(*estimates, strict=True))
    columns = {
        "verdict": outcomes,
        "evidence": evidence,
        "comparison": comparisons,
        "difference": means,
        "difference_low": lows,
        "difference_high": highs,
    }
    table = {name: ("claim", column) for name, column in columns.items()}
    result = result.assign_coords(claim=claims).assign(table)
    return result.assign_attrs(verdicts=_as_text(result, notes))


def verdict_frame(result: xr.Dataset) -> pd.DataFrame:
    names = [name for name, values in result.data_vars.items() if values.dims == ("claim",)]
    return pd.DataFrame({name: result[name].values for name in ("claim", *names)})


def _as_text(result: xr.Dataset, notes: Sequence[str]) -> str:
    """In ASCII, which every terminal can print."""
    frame = verdict_frame(result)
    rows = [("claim", "verdict", "difference", "95% interval", "of")] + [
        (
            row.claim,
            row.verdict,
            brief(row.difference),
            f"{brief(row.difference_low)} to {brief(row.difference_high)}",
            row.comparison,
        )
        for row in frame.itertuples()
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    header, *body = ("  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)

    settings = "{title} (trials: {trials:,}, online episodes: {n_online:,}, seed: {seed})"
    lines = [settings.format(**result.attrs), header]
    for evidence, group in frame.groupby("evidence", sort=False):
        lines += [str(evidence), *(body[place] for place in group.index)]
    for note in notes:
        lines.append(textwrap.fill(note, 100, initial_indent="* ", subsequent_indent="  "))
    return "\n".join(lines)


def brief(number: float) -> str:
    """Three significant digits, or all of the whole ones.

    >>> brief(0.0012345), brief(-2345.6)
    ('0.00123', '-2,346')
    """
    return f"{number:,.0f}" if abs(number) >= 100 else f"{number:.3g}"
