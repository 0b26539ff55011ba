"""An audit's findings in plain sentences, which the printed summary and the page share."""

import math
import textwrap

from hybrid_jax.auditing.findings import (
    DEPLOY,
    EXPLORE,
    FORECAST_RANGE,
    ChosenModel,
    Findings,
    Forecast,
    Range,
)
from hybrid_jax.auditing.phrases import count, number

LONGEST_LABEL = 40
NAMED = 3  # the most arms that a sentence lists
UNKNOWN = "The log is too thin to say."


def summary(found: Findings, width: int = 100) -> str:
    def paragraph(text: str, lead: str = "") -> str:
        indent = " " * len(lead)
        return textwrap.fill(text, width, initial_indent=lead, subsequent_indent=indent)

    decision = [f"Decision: {headline(found)}", " ".join(reasons(found)), log_next(found)]
    rows = [*answers(found).items()]
    rows += [("Caution", text) for text in found.cautions] + [("Note", x) for x in found.notes]
    return "\n\n".join(
        [
            paragraph(f"Audit of {label(found.title, 200)}: {found.description}"),
            "\n".join(map(paragraph, decision)),
            "\n".join(paragraph(label(text, 2000), f"{topic:10}") for topic, text in rows),
        ]
    )


def headline(found: Findings) -> str:
    action, size = found.decision.action, count(found.decision.size, _piece(found))
    if action == DEPLOY:
        return "Deploy the recommended policy."
    return f"Keep exploring for another {size}." if action == EXPLORE else f"Collect more: {size}."


def reasons(found: Findings) -> list[str]:
    is_hasty = found.decision.action == DEPLOY and found.cautions
    return [
        found.decision.reason,
        *found.decision.details,
        *["Read the cautions first."] * bool(is_hasty),
    ]


def log_next(found: Findings) -> str:
    """The decision's rows, by arm."""
    decision, kind = found.decision, "pair" if found.episodic else "arm"
    if not _has_choice(found):
        return f"Try another {_choice(found)} in them."
    if not decision.size:
        return "Nothing more needs logging: no logged decision is left open."
    rows = decision.rows[decision.rows > 0].sort_values(ascending=False, kind="stable")
    if len(rows) == len(decision.rows) and rows.max() - rows.min() <= 1:
        split = f"about {number(round(rows.mean(), 1))} for each {kind}"
        split += ", chosen at random" if found.misfit else ""
    else:
        rest = rows.iloc[NAMED:] if len(rows) > NAMED + 1 else rows.iloc[:0]
        parts = [f"{n:,} for {_name(key)}" for key, n in rows.iloc[: len(rows) - len(rest)].items()]
        parts += [f"{rest.sum():,} for {len(rest):,} other {kind}s"] * bool(len(rest))
        split = " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))
    if decision.action != DEPLOY:
        return f"Rows to log before the next audit: {split}."
    size = count(decision.size, _piece(found))
    lead = ". Rows" if found.episodic else ""
    return f"To see if another is better still, log {size} alongside{lead}: {split}."


def answers(found: Findings) -> dict[str, str]:
    simulated = {} if found.forecast is None else {"Forecast": _forecast(found, found.forecast)}
    return (
        {"Safe now": _safe_now(found), "Worth": _worth(found)}
        | simulated
        | {"Coverage": _coverage(found)}
        | ({"Model": _model(found.model)} if found.model.errors else {})
    )


def label(value: object, longest: int = LONGEST_LABEL) -> str:
    r"""A user's text, cut to length, with what a terminal or a plot would act on written out.

    >>> print(label("a\x1b[2J\n" + "b" * 50, 16))
    a\x1b[2J\nbbbbb…
    """
    text = "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value)[: longest + 1])
    return text if len(text) <= longest else text[: longest - 1] + "…"


def percent(fraction: float) -> str:
    """A fraction that reads 0% or 100% only if it is."""
    if 1e-9 < fraction < 0.01:
        return "<1%"
    return ">99%" if 0.99 < fraction < 1 - 1e-9 else f"{fraction:.0%}"


def between(low: float, high: float) -> str:
    ends = number(low), number(high)
    return ends[0] if ends[0] == ends[1] else " to ".join(ends)


def balance(forecast: Forecast) -> tuple[str, ...]:
    """The mean regret without the log and with it, and the saving, rounded so that they add up."""
    means = forecast.without_log.value, forecast.with_log.value
    decimals = 2 - math.floor(math.log10(max(map(abs, means)) or 1))
    without, with_log = (round(mean, decimals) for mean in means)
    return tuple(number(x + 0.0) for x in (without, with_log, round(without - with_log, decimals)))


def unit(found: Findings) -> str:
    """What regret and value are counted over."""
    return "episode" if found.episodic else "decision"


def _piece(found: Findings) -> str:
    """What a log's size is counted in."""
    return "episode" if found.episodic else "row"


def _choice(found: Findings) -> str:
    return "action" if found.episodic else "arm"


def _has_choice(found: Findings) -> bool:
    return found.coverage.index.get_level_values(-1).nunique() > 1


def _name(key: object) -> str:
    if isinstance(key, tuple):
        return f"action {_quoted(key[1])} in state {_quoted(key[0])}"
    return _quoted(key) if isinstance(key, str) else f"arm {key}"


def _quoted(value: object) -> str:
    return f"'{label(value)}'" if isinstance(value, str) else str(value)


def _spread(estimate: Range) -> tuple[str, ...]:
    return tuple(number(end, (estimate.upper - estimate.lower) / 4) for end in estimate)


def _coverage(found: Findings) -> str:
    rows, kind = found.coverage["rows"], "state-action pair" if found.episodic else "arm"
    missing = rows.index[rows == 0]
    if len(rows) == 1:
        return f"Every row has {_name(rows.index[0])}. The log says nothing of any other choice."
    if len(missing):
        text = (
            f"The log has no rows for {len(missing):,} of the {count(len(rows), kind)}"
            f"{':' if len(missing) <= NAMED else ', such as'} "
            f"{', '.join(map(_name, missing[:NAMED]))}."
        )
    elif rows.min() == rows.max():
        text = f"All {count(len(rows), kind)} were logged, with {count(rows.min(), 'row')} each."
    else:
        text = (
            f"All {count(len(rows), kind)} were logged, from {count(rows.min(), 'row')} "
            f"({_name(rows.idxmin())}) to {rows.max():,} ({_name(rows.idxmax())})."
        )
    if not found.undecided:
        return f"{text} No logged decision is left undecided."
    # With the actions of each state in a row, this averages over the logged decisions.
    n_actions = found.coverage.index.get_level_values(-1).nunique()
    grid = found.coverage[["contender", "rows"]].to_numpy().reshape(-1, n_actions, 2).sum(axis=1)
    left = grid[:, 0] @ grid[:, 1] / rows.sum()
    return (
        f"{text} The best {_choice(found)} is undecided in {percent(found.undecided)} of the "
        f"logged decisions: on average {number(round(left, 1))} of the {n_actions:,} could be best."
    )


def _model(model: ChosenModel) -> str:
    step = max(model.errors.values()) - min(model.errors.values())
    errors = ", ".join(f"{name} {number(error, step)}" for name, error in model.errors.items())
    why = "clearly best" if model.name != next(iter(model.errors)) else "not clearly beaten"
    return (
        f"The {model.name} model was chosen, as it was {why} on rows left out. Typical errors: "
        f"{errors}. hj.Learner.from_log serves the same model."
    )


def _safe_now(found: Findings) -> str:
    if (held := found.held_out) is None:
        return UNKNOWN
    if held.refusal:
        return "The log cannot judge a policy, as the cautions explain."
    (value, lower, upper), logged = _spread(held.policy), _spread(held.logged)[0]
    rows = count(held.size, _piece(found))
    text = (
        f"The recommended policy earns {value} per {unit(found)} (95% interval {lower} to "
        f"{upper}), judged {'by a model of' if held.method == 'model' else 'on'} {rows} that it "
        "was not fitted to."
    )
    if not held.comparable:
        return text
    if held.beats_log:
        beats = "beats" if found.decision.action == DEPLOY else "seems to beat"
        return f"{text} That {beats} the {logged} that the logged decisions earned."
    if held.policy.upper < held.logged.lower:
        return f"{text} The logged decisions earned more, {logged}: keep the present policy."
    return f"{text} The logged decisions earned {logged}, and the difference may be chance."


def _worth(found: Findings) -> str:
    if (forecast := found.forecast) is None:
        if not _has_choice(found):
            return f"With one {_choice(found)} there is no regret to save."
        return UNKNOWN if found.held_out is None else "That takes a forecast, and none was made."
    without, with_log, saved = balance(forecast)
    return (
        f"The log saves about {saved} in reward over the next "
        f"{count(forecast.n_online, unit(found))} ({FORECAST_RANGE:.0%} range "
        f"{between(*forecast.saved[1:])}): an online learner loses {without} if it starts from "
        f"nothing, and {with_log} if it starts from the log."
        + (" The forecast is in doubt, though." if found.forecast_doubts else "")
    )


def _forecast(found: Findings, forecast: Forecast) -> str:
    ranges = (
        "A simulation, not a measurement. The loss, or regret, is counted against always choosing "
        f"best. In {FORECAST_RANGE:.0%} of runs it is {between(*forecast.without_log[1:])} without "
        f"the log and {between(*forecast.with_log[1:])} with it."
    )
    return " ".join([ranges, *found.forecast_doubts])
