"""Signs that a table which reads cleanly is not the log that its owner thinks it is."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import filterfalse

import numpy as np
from jaxtyping import Float

from hybrid_jax.core.logs import Label
from hybrid_jax.core.warn import warn
from hybrid_jax.data.labels import MISSING, OTHER, loose_key
from hybrid_jax.data.log import EpisodicLog
from hybrid_jax.data.tables.labels import Coded
from hybrid_jax.data.tables.table import Table

HOLE_WORDS = ("na", "n/a", "#n/a", "<na>", "null")
WHOLE_NUMBER = re.compile(r"-?[0-9]+")
WORDS = re.compile(r"[^\d#]+")

CURRENCY = r"[a-z]{0,2}[$¢-¥₠-₿]|usd|eur|gbp|jpy|chf|cad|aud|cny|inr|brl|sek|nok|dkk|rs\.?|kr\.?"
AMOUNT = r"[-+−]?[.,]?\d[\d.,' ]*"
UNIT = r"(?!(?:st|nd|rd|th)$)(?:[^\W\d_]|[°%\"'′″/$¢-¥₠-₿])(?:[^\d]{0,14})[23]?"
MEASURE = re.compile(rf"[-+−~<>]? ?(?:({CURRENCY}) ?{AMOUNT}[kmb]?|{AMOUNT}({UNIT}))")
MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
DATE = re.compile(
    rf"([^\W\d]+\.?,? )?(\d{{1,4}}([-/.]) ?\d\d?\3 ?\d{{1,4}}(?![\d.]\d)"
    rf"|(19|20)\d\d([-/]\d\d$|年|-?w\d|\d{{4}}t\d)|[0-3]\d[01]\d(19|20)\d\d$"
    rf"|\d{{1,4}}\w*[-./ ]*{MONTH}([-,/ ]+\d\d|$)|{MONTH}[- ]\d"
    r"|\d\d?\.? (de )?[^\W\d]{3,}\.? (de )?(19|20)\d\d)"
)
VERSION = re.compile(r"(\w+ )?\d+\.\d+\.\d$|(\w+ )?\d\.\d\.\d\d$")
CLOCK = re.compile(r"(\d+ days? )?\d+:\d\d")
# Fewer levels than these are fair categories: sizes, months, hours.
FEWEST_MEASURES, FEWEST_DATES, FEWEST_TIMES = 8, 13, 25
DAY_FIRST, MONTH_FIRST = r"(0?[1-9]|[12]\d|3[01])(0[1-9]|1[0-2])", r"(0?[1-9]|1[0-2])[0-3]\d"
DIGIT_DATES = re.compile(
    rf"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])([0-2]\d([0-5]\d){{1,2}})?"
    rf"|({DAY_FIRST}|{MONTH_FIRST})(19|20)\d\d"
)
DATES_SAMPLED = 200
DATE_ADVICE = "Use its weekday or hour, or the days since some start"


def warn_of_odd_labels(table: Table, index: int, labels: Coded) -> None:
    """Labels are kept as given, though "Red" beside "red" may be a mistake, and "NA" a hole."""
    levels = [label for label in labels.levels if label not in (MISSING, OTHER)]
    if all(isinstance(label, int) for label in levels):
        return
    if found := next(_oddities(levels, untyped=table.kinds[index] == "cell"), None):
        warn(f"{table.names[index]!r} holds {found}")


def warn_of_false_categories(name: str, labels: Coded) -> None:
    """Amounts and dates have an order and new values, and one-hot features know neither."""
    if found := next(_quantities(labels.levels), None):
        what, advice = found
        warn(
            f"{name!r} holds {what}, such as {labels.levels[0]!r}, and each of its "
            f"{len(labels.levels):,} values is read as a category of its own. {advice}, "
            "or name it in categorical="
        )


def warn_of_digit_dates(name: str, values: Float[np.ndarray, " n"]) -> None:
    """As numbers, 20240131 and 20240201 are 70 days apart."""
    some = set(values[:: max(1, len(values) // DATES_SAMPLED)].tolist())
    if len(some) > 1 and all(x.is_integer() and DIGIT_DATES.fullmatch(f"{x:.0f}") for x in some):
        warn(
            f"{name!r} looks like dates, such as {values[0]:.0f}, but is read as a number. "
            f"{DATE_ADVICE}, or name it in categorical="
        )


def warn_of_jumps(log: EpisodicLog, names: Sequence[Label]) -> None:
    """Without a column of steps, only the order of the rows says when each step was taken."""
    jumps = (log.episodes[1:] == log.episodes[:-1]) & (log.states[1:] != log.next_states[:-1])
    if jumps.any():
        warn(
            f"in episode {names[log.episodes[jumps.argmax()]]!r}, a row does not start in the "
            "state where the row before it ended. If rows are missing or out of order, name a "
            "column of steps with step="
        )


def _quantities(labels: Sequence[Label]) -> Iterator[tuple[str, str]]:
    """What most of the labels are, if not names, and what to use in their place."""
    texts = [_plain(label) for label in labels]
    half = len(texts) / 2
    dates = filterfalse(VERSION.match, filter(DATE.match, texts))
    if len(list(dates)) >= max(FEWEST_DATES, half):
        yield "dates", DATE_ADVICE
    if len(list(filter(CLOCK.match, texts))) >= max(FEWEST_TIMES, half):
        yield "times", "Use its hour, or a number of seconds"
    units = Counter(found[1] or found[2] for found in map(MEASURE.fullmatch, texts) if found)
    # Seats such as 12A have many different letters, where amounts have a unit or two.
    if sum(n for _, n in units.most_common(3)) >= max(FEWEST_MEASURES, half, 0.8 * units.total()):
        yield "numbers with units", "Write plain numbers in one unit"
    if sum(text.startswith(('{"', "{'", '["', "['")) for text in texts) > half:
        yield "lists or objects as text", "Give each of their parts a column of its own"


def _oddities(labels: Sequence[Label], *, untyped: bool) -> Iterator[str]:
    keys = [loose_key(_plain(label)) for label in labels]
    first = dict(zip(reversed(keys), reversed(labels), strict=True))
    for label, key in zip(labels, keys, strict=True):
        # 03/04/2024 has two readings, and either may be spelled out elsewhere.
        readings = key.split("|") if DATE.match(key) else []
        for other in (first.get(reading, label) for reading in (key, *readings)):
            if other != label:
                yield f"both {other!r} and {label!r}, which count as different"
        if key in HOLE_WORDS:
            yield f"{label!r}, which counts as a label. If it means missing, leave the cell empty"
    # One "1,200" or "#REF!" would quietly turn the label 7 into "7". A plain word is meant.
    strays = [x for x in labels if isinstance(x, str) and not WHOLE_NUMBER.fullmatch(x)]
    if untyped and 2 * len(strays) <= len(labels):
        for stray in filterfalse(WORDS.fullmatch, strays):
            yield f"{stray!r} among whole numbers, so all of its labels are text"


def _plain(label: Label) -> str:
    return unicodedata.normalize("NFKC", str(label)).casefold().strip().rstrip(".:")
