import numpy as np
import pytest
from scipy import stats

from hybrid_jax.maths.estimates import MeanInterval
from hybrid_jax.paper.claims import coverage_note, harmful_logs, judge_claims
from hybrid_jax.paper.verdicts import is_positive, is_within, with_verdicts
from tests.paper.made_up import AS_THE_PAPER_SAYS, TRIALS, WOBBLE, experiment, noisy

SEPARATION = "best for the gap is not best for regret"


def verdicts(**variables):
    return {row.claim: row for row in judge_claims(experiment(**variables))}


def doubts(**variables):
    rows = verdicts(**variables).values()
    return {row.claim: row.outcome for row in rows if row.outcome != "holds"}


def test_all_claims_hold_in_an_environment_that_follows_the_paper():
    assert [row.outcome for row in verdicts().values()] == ["holds"] * 11


def test_differences_are_paired_over_trials():
    # Trials differ far more than cells do, so an unpaired test would resolve nothing.
    regret = noisy(AS_THE_PAPER_SAYS["regret"]) + 1000 * np.arange(TRIALS)
    row = verdicts(regret=regret)["a log lowers regret"]
    wanted = stats.ttest_rel(regret[0], regret[2]).confidence_interval(0.95)
    assert row.estimate == pytest.approx((90 - 40, wanted.low, wanted.high))
    assert (row.outcome, row.comparison) == ("holds", "[no log] - [k=2]")


@pytest.mark.parametrize(
    ("variable", "means", "claim"),
    [
        ("gap_uncertainty", [2, 1, 3, 5, 4, 2], "a log lowers the gap"),
        ("gap_uncertainty", [9, 1, 3, 2, 4, 2], "better coverage lowers the gap more"),
        ("gap_uncertainty", [9, 1, 3, 5, 2, 2], "a larger log lowers the gap more"),
        ("gap_uncertainty", [9, 1, 3, 5, 4, 4], "a larger log lowers the gap more"),
        ("gap", [2, 1, 3, 5, 4, 2], "a log lowers the gap (Alg. 1)"),
        ("regret", [30, 70, 40, 20, 50, 30], "a log lowers regret"),
        ("regret", [90, 30, 40, 20, 50, 30], "a more exploratory log lowers regret more"),
        ("regret", [90, 70, 40, 45, 50, 30], "a more exploratory log lowers regret more"),
        ("regret", [90, 70, 40, 20, 50, 45], "a larger log lowers regret more"),
    ],
)
def test_one_step_out_of_order_contradicts_its_claim_alone(variable, means, claim):
    assert doubts(**{variable: noisy(means)}) == {claim: "contradicted"}


def test_a_step_lost_in_the_noise_is_unresolved_and_is_the_one_shown():
    regret, claim = noisy([90, 70, 40, 20, 50, 39.999]), "a larger log lowers regret more"
    assert doubts(regret=regret) == {claim: "unresolved"}
    assert verdicts(regret=regret)[claim].comparison == "[k=2] - [k=2, N0=40]"


@pytest.mark.parametrize(
    ("gaps", "regrets", "outcome", "difference"),
    [
        ([1, 3, 5], [70, 40, 20], "holds", 50),
        ([5, 1, 3], [10, 40, 20], "holds", 30),
        ([1, 3, 5], [10, 40, 25], "contradicted", -15),
        ([1, 3, 5], [20, 40, 20.001], "unresolved", -0.001),
        # A clear difference in regret says nothing while the best log for the gap is in doubt.
        ([1, 3, 1.001], [70, 40, 20], "unresolved", 0.001),
        ([1, 1.001, 5], [10, 40, 20], "unresolved", 0.001),
    ],
)
def test_separation(gaps, regrets, outcome, difference):
    gap, regret = noisy([9, *gaps, 4, 2]), noisy([90, *regrets, 50, 30])
    row = verdicts(gap_uncertainty=gap, regret=regret)[SEPARATION]
    assert (row.outcome, row.estimate.mean) == (outcome, pytest.approx(difference))


def test_the_gap_is_judged_by_its_running_mean():
    gap = np.zeros((6, TRIALS, 4)) + WOBBLE[..., None]
    gap[0] += [8, 6, 2, 0]
    row = verdicts(gap_uncertainty=gap)["a log lowers the gap"]
    assert row.estimate.mean == pytest.approx((1 * 7 + 9 * 4 + 90 * 1) / 100)


@pytest.mark.parametrize("values", [np.ones((6, TRIALS)), noisy([9, 1, 3, 5, 4, 2])[:, :1]])
def test_ties_and_single_trials_resolve_nothing(values):
    outcomes = doubts(gap=values, gap_uncertainty=values, regret=values).values()
    assert list(outcomes) == ["unresolved"] * 11


@pytest.mark.parametrize(
    ("low", "high", "positive", "within"),
    [
        (0.1, 0.9, "holds", "holds"),
        (-0.5, 0.5, "unresolved", "holds"),
        (0.5, 1.5, "holds", "unresolved"),
        (1.5, 2.5, "holds", "contradicted"),
        (-2.5, -1.5, "contradicted", "contradicted"),
    ],
)
def test_outcomes(low, high, positive, within):
    difference = MeanInterval((low + high) / 2, low, high)
    assert (is_positive(difference), is_within(difference, 1)) == (positive, within)


def test_a_log_that_is_worse_than_none_is_noted():
    assert harmful_logs(experiment()) == []
    (note,) = harmful_logs(experiment(regret=noisy([90, 95, 40, 20, 50, 30])))
    assert note.startswith(
        "Final regret under Algorithm 1 is higher than with no log: [k=inf] by 5"
    )


def test_the_order_by_coverage_lasts_until_its_first_break():
    gap = noisy(AS_THE_PAPER_SAYS["gap"])[..., None].repeat(4, axis=2)
    gap[1, :, 2] += 10
    note = coverage_note(experiment(gap_uncertainty=gap, gap=noisy([9, 5, 3, 1, 4, 2])))
    assert note.endswith(": 0 to 1 under the authors' exploration, none under Algorithm 1.")


def test_the_printed_table_has_a_row_for_each_verdict():
    result = experiment().assign_attrs(title="Made up", trials=TRIALS, n_online=100, seed=0)
    result = with_verdicts(result, judge_claims(result), ["A note."])
    lines = [" ".join(line.split()) for line in result.attrs["verdicts"].splitlines()]
    assert "a log lowers regret holds 50 50 to 50 [no log] - [k=2]" in lines
    assert sum(" holds " in line for line in lines) == result.sizes["claim"] == 11
    assert lines[-1] == "* A note."
