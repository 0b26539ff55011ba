"""The paper's seven claims, judged by one rule for every experiment.

A trial's score is its regret at the last episode, or its gap averaged over the online episodes,
which is the running mean that the paper plots. A claim names logs in order from the worst score to
the best. Each step of that order is a paired difference over trials. The claim holds if every
step's 95% interval is above 0, and is contradicted if any is below 0. The table shows the weakest.

The paper's gap figures come from exploring by uncertainty, so its gap claims are judged there
first, and then again under Algorithm 1.
"""

import itertools
from collections.abc import Sequence

import numpy as np
import xarray as xr

from hybrid_jax.maths.estimates import MeanInterval, mean_interval, mean_over_episodes
from hybrid_jax.paper.cells import MIDDLE, Cell, cells_of, name_of
from hybrid_jax.paper.verdicts import Verdict, brief, is_positive, weakest

EVIDENCE = {
    "gap_uncertainty": "Mean gap under the authors' exploration",
    "regret": "Final regret under Algorithm 1",
    "gap": "Mean gap under Algorithm 1",
}


class Scores:
    """The cells of one variable, with a number for each trial. Lower is better."""

    def __init__(self, result: xr.Dataset, variable: str) -> None:
        self.result, self.variable, self.evidence = result, variable, EVIDENCE[variable]
        self.cells = cells_of(result, variable)

    def of(self, cell: Cell) -> np.ndarray:
        if self.variable == "regret":
            return cell.values.isel(episode=-1).values.astype("float64")
        return mean_over_episodes(cell.values).values

    def name(self, worse: Cell, better: Cell) -> str:
        return " - ".join(f"[{name_of(self.result, cell)}]" for cell in (worse, better))

    def step(self, worse: Cell, better: Cell) -> tuple[str, MeanInterval]:
        return self.name(worse, better), mean_interval(self.of(worse) - self.of(better))

    def behavior_step(self, worse: int, better: int) -> tuple[str, MeanInterval]:
        name, difference = self.step(*(self.cells.by_behavior[i] for i in (worse, better)))
        return f"{self.variable.partition('_')[0]} {name}", difference

    def ranking(self) -> list[int]:
        """The behaviors' places, from the best mean score to the worst."""
        means = [self.of(cell).mean() for cell in self.cells.by_behavior]
        return np.argsort(means, kind="stable").tolist()

    def judge(self, claim: str, order: Sequence[Cell]) -> Verdict:
        name, difference = weakest(dict(itertools.starmap(self.step, itertools.pairwise(order))))
        return Verdict(claim, self.evidence, name, difference, is_positive(difference))


def judge_claims(result: xr.Dataset) -> list[Verdict]:
    """The seven claims on the paper's own evidence, then the four on the gap under Algorithm 1."""
    regret, authors_gap, gap = (Scores(result, v) for v in ("regret", "gap_uncertainty", "gap"))
    no_log, by_behavior, by_size = regret.cells
    under_algorithm_1 = [*_gap_claims(gap), separation(gap, regret)]
    return [
        *_gap_claims(authors_gap),
        regret.judge("a log lowers regret", [no_log, by_behavior[MIDDLE]]),
        regret.judge("a more exploratory log lowers regret more", by_behavior),
        regret.judge("a larger log lowers regret more", by_size),
        separation(authors_gap, regret)._replace(evidence="Both of those"),
        *(row._replace(claim=f"{row.claim} (Alg. 1)") for row in under_algorithm_1),
    ]


def harmful_logs(result: xr.Dataset) -> list[str]:
    """A note on each log that clearly does worse than none, whether or not a claim rests on it."""
    notes = []
    for variable, evidence in EVIDENCE.items():
        scores = Scores(result, variable)
        no_log, *logs = scores.cells.distinct
        harms = [
            f"[{name_of(result, cell)}] by {brief(mean)} ({brief(low)} to {brief(high)})"
            for cell in logs
            for mean, low, high in [scores.step(cell, no_log)[1]]
            if low > 0
        ]
        if harms:
            notes.append(f"{evidence} is higher than with no log: {'; '.join(harms)}.")
    return notes


def coverage_note(result: xr.Dataset) -> str:
    """Online data swamps any log in the end, so say for how long the order of the gaps lasts."""
    spans = []
    for variable in ("gap_uncertainty", "gap"):
        cells = cells_of(result, variable).by_behavior
        gaps = [cell.values.transpose("trial", "episode").values for cell in cells]
        is_clear = np.all(
            [mean_interval(b - a).low > 0 for a, b in itertools.pairwise(gaps)], axis=0
        )
        episodes = result["episode"].values[np.logical_and.accumulate(is_clear)]
        spans.append(f"0 to {episodes[-1]:,}" if episodes.size else "none")
    return (
        "First episodes in which the gaps are clearly in the order of coverage: "
        "{} under the authors' exploration, {} under Algorithm 1."
    ).format(*spans)


def _gap_claims(gap: Scores) -> list[Verdict]:
    no_log, by_behavior, by_size = gap.cells
    return [
        gap.judge("a log lowers the gap", [no_log, by_behavior[MIDDLE]]),
        gap.judge("better coverage lowers the gap more", by_behavior[::-1]),
        gap.judge("a larger log lowers the gap more", by_size),
    ]


def separation(gap: Scores, regret: Scores) -> Verdict:
    """Does the log with the lowest gap cost more regret than the best of the others?

    That says something only if its lead in the gap is clear: over that rival, for the claim to
    hold, and over every log, for it to be contradicted. A lead that is not clear is shown instead.
    """
    best, runner_up, _ = gap.ranking()
    rival = next(place for place in regret.ranking() if place != best)
    name, difference = regret.behavior_step(best, rival)
    lead = gap.behavior_step(rival if difference.mean > 0 else runner_up, best)
    if is_positive(lead[1]) != "holds":
        name, difference = lead
    claim = "best for the gap is not best for regret"
    return Verdict(claim, gap.evidence, name, difference, is_positive(difference))
