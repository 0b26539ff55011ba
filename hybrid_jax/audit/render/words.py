"""An audit's findings in plain sentences, which the printed summary and the page share."""

import math
import textwrap

from hybrid_jax.audit.findings import FORECAST_RANGE, Findings, Range
from hybrid_jax.audit.phrases import count, number

LONGEST_LABEL = 40
NAMED = 3  # the most arms that a sentence lists
SAME_MIX = 0.1  # advice that moves a smaller share of the rows is no change
SMALL_SHARE = 0.03  # advice that is spread more thinly reads better without its shares
UNKNOWN = "The log is too thin to say."


def summary(found: Findings, width: int = 100) -> str:
    def paragraph(text: str, lead: str = "") -> str:
        indent = " " * len(lead)
        return textwrap.fill(text, width, initial_indent=lead, subsequent_indent=indent)

    rows = [*answers(found).items()]
    rows += [("Caution", text) for text in found.cautions] + [("Note", x) for x in found.notes]
    return "\n\n".join(
        [
            paragraph(f"Audit of {label(found.title, 200)}: {found.description}"),
            paragraph(" ".join([verdict(found), *found.thin])),
            "\n".join(paragraph(text, f"{topic:10}") for topic, text in rows),
        ]
    )


def verdict(found: Findings) -> str:
    if found.too_thin:
        return f"The data are too thin to rank the {_choice(found)}s."
    if not _has_choice(found):
        return f"The log holds one {_choice(found)}, so there is nothing to choose between."
    if found.held_out is not None and found.held_out.beats_log:
        return "The log supports a better policy than the one that made it."
    return "The log does not show that a new policy would beat the one that made it."


def answers(found: Findings) -> dict[str, str]:
    return {
        "Coverage": _coverage(found),
        "Safe now": _safe_now(found),
        "Worth": _worth(found),
        "Forecast": _forecast(found),
        "Log next": _log_next(found),
    }


def label(value: object, longest: int = LONGEST_LABEL) -> str:
    r"""A user's text, cut to length, with what a terminal or a plot would act on written out.

    >>> print(label("a\x1b[2J\n" + "b" * 50, 16))
    a\x1b[2J\nbbbbb…
    """
    text = "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value)[: longest + 1])
    return text if len(text) <= longest else text[: longest - 1] + "…"


def percent(share: float) -> str:
    """A share that reads 0% or 100% only if it is."""
    return "<1%" if 1e-9 < share < 0.01 else ">99%" if 0.99 < share < 1 - 1e-9 else f"{share:.0%}"


def between(low: float, high: float) -> str:
    ends = number(low), number(high)
    return ends[0] if ends[0] == ends[1] else " to ".join(ends)


def unit(found: Findings) -> str:
    """What regret and value are counted over."""
    return "episode" if found.episodic else "decision"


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


def _safe_now(found: Findings) -> str:
    if (held := found.held_out) is None:
        return UNKNOWN
    (value, lower, upper), logged = _spread(held.policy), _spread(held.logged)[0]
    rows = count(held.size, "episode" if found.episodic else "row")
    text = (
        f"The pessimistic policy earns at least {lower} per {unit(found)} (estimate {value}, 95% "
        f"interval {lower} to {upper}), judged on {rows} that it was not fitted to."
    )
    if not held.comparable:
        return text
    if held.beats_log:
        return f"{text} That beats the {logged} that the logged decisions earned."
    if held.policy.upper < held.logged.lower:
        return f"{text} The logged decisions earned more, {logged}: keep the present policy."
    return f"{text} The logged decisions earned {logged}, and the difference may be chance."


def _worth(found: Findings) -> str:
    if (worth := found.worth) is None:
        return UNKNOWN
    unseen = "C is infinite and N0/C is 0, since {} needs data that the log lacks."
    if math.isinf(worth.gap):
        gap = unseen.format("the best-looking policy")
    else:
        gap = f"the log is worth N0/C = {number(worth.gap_size)} online {unit(found)}s"
        gap += f" (C = {number(worth.gap)})."
    if math.isinf(worth.regret[0]):
        regret = unseen.format("some poor policy")
    else:
        regret = f"it is worth {between(*worth.regret_size)} (C = {between(*worth.regret)})."
    return (
        f"For picking a final policy (the gap), {gap} For learning cheaply (regret), {regret}"
        + (" Which policy is best is itself a guess here." if found.too_thin else "")
    )


def _forecast(found: Findings) -> str:
    if (forecast := found.forecast) is None:
        if not _has_choice(found):
            return f"With one {_choice(found)} there is no regret."
        return UNKNOWN if found.held_out is None else "None was made."
    with_log, without = forecast.with_log, forecast.without_log
    return (
        f"A simulation, not a measurement: over the next {count(forecast.n_online, unit(found))} "
        f"an online learner's regret (reward lost) is about {number(with_log.value)} with the log "
        f"and {number(without.value)} without ({FORECAST_RANGE:.0%} ranges "
        f"{between(*with_log[1:])} and {between(*without[1:])})."
        + (" With data this thin, it rests mostly on assumptions." if found.too_thin else "")
    )


def _log_next(found: Findings) -> str:
    if not _has_choice(found):
        return f"Try another {_choice(found)}."
    if not found.undecided:
        return "Nothing: more data would not change the choice in any logged decision."
    wanted, logged = found.coverage["log_next"], found.coverage["rows"]
    logged = logged / logged.sum()
    rise = (wanted - logged).sort_values(ascending=False, kind="stable")
    if rise.clip(lower=0).sum() < SAME_MIX:
        return "More data, in about the same mix."
    keys = rise[rise > rise.iloc[0] / 10].index
    if wanted[keys[0]] < SMALL_SHARE:
        listed = f"{len(keys):,} choices, such as {', '.join(map(_name, keys[:NAMED]))}"
    else:
        listed = ", ".join(
            f"{_name(key)} ({percent(wanted[key])}{'' if place else ' of the rows'}, "
            f"up from {percent(logged[key])})"
            for place, key in enumerate(keys[:NAMED])
        )
    aim = "To make online learning cheapest" if found.designed else "To even out what is known"
    return f"{aim}, log more of {listed}."
