"""Labels that read cleanly, but are not what the table's owner thinks they are."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd
from jaxtyping import Float

from hybrid_jax.data import values
from hybrid_jax.data.labels import Coded, meanings, untyped
from hybrid_jax.data.log import Label
from hybrid_jax.data.tables.columns import NESTED, nested_advice

AMOUNT = r"[-+−~<>]? ?[.,]?\d[\d.,' ]*"
MEASURE = re.compile(
    rf"([a-zA-Z]{{0,2}}[$¢-¥₠-₿]|[A-Z]{{3}} (?=\d))\s?{AMOUNT}[kmbKMB]?"
    rf"|{AMOUNT}(?!(?:st|nd|rd|th)$)((?:[^\W\d_]|[°%\"'′″/$¢-¥₠-₿])\D{{0,14}}[23]?)"
)
CLOCK = re.compile(r"(\d+ days? )?\d+:\d\d")
# Fewer levels than these are fair categories: sizes, months, hours.
FEWEST_MEASURES, FEWEST_DATES, FEWEST_TIMES = 8, 13, 25
ARMS_WAY_OUT = "If it is meant, list every arm in arms="
DATE_ADVICE = "Use its weekday or hour, or the days since some start"


def refuse_odd_labels(
    title: str, levels: Sequence[Label], meant: Collection[Label], way_out: str
) -> None:
    """Arms and states are kept as given, so a likely slip must be mended or declared."""
    texts = [level for level in levels if isinstance(level, str)]
    first: dict[object, str] = {}
    for text in texts:
        other = first.setdefault(meanings(text), text)
        if other != text and not (text in meant and other in meant):
            raise ValueError(
                f"{title} holds both {other!r} and {text!r}. Spell it one way. {way_out}"
            )
    words = [text for text in texts if isinstance(untyped(text), str)]
    for text in (text for text in words if text not in meant):
        if text == "NA":
            raise ValueError(f"{title} holds 'NA'. If it is missing, leave it empty. {way_out}")
        # One 1,200 would turn the label 7 into "7".
        if 2 * len(words) < len(levels) and values.looks_like_a_number(text) and not text.isdigit():
            raise ValueError(
                f"{title} holds {text!r} among plain numbers. Write it as they are. {way_out}"
            )


def one_spelling(title: str, coded: Coded) -> Coded:
    """A category's levels, with `Red` and `red` merged under whichever is commoner."""
    keys, counts = list(map(meanings, coded.levels)), coded.counts
    best: dict[tuple[object, ...], Label] = {}
    for place in sorted(range(len(keys)), key=lambda i: (-counts[i], str(coded.levels[i]))):
        best.setdefault(keys[place], coded.levels[place])
    for key, level in best.items():
        for other in (best[each,] for each in key if len(key) > 1 and (each,) in best):
            raise ValueError(
                f"{title} holds both {other!r} and {level!r}, which may or may not be the same "
                "day. Write every date as in 2024-03-31"
            )
    return coded.renamed(best[key] for key in keys)


def refuse_false_category(title: str, name: object, levels: Sequence[Label]) -> None:
    """Amounts and dates have an order and new values, and one-hot features know neither."""
    texts, half = [level for level in levels if isinstance(level, str)], len(levels) / 2
    measures = [found for found in map(MEASURE.fullmatch, texts) if found]
    units = Counter(found[1] or found[2].strip() for found in measures)
    # Seats such as 12A have many different letters, where amounts have a unit or two.
    is_amount = sum(n for _, n in units.most_common(3)) >= 0.8 * len(measures)
    nested = [text for text in texts if NESTED.match(text)]
    for what, found, fewest, advice in [
        ("lists or objects", nested, 1, nested_advice(name, "".join(nested[:1]))),
        ("dates", [*filter(values.DATE.match, texts)], FEWEST_DATES, DATE_ADVICE),
        ("times", [*filter(CLOCK.match, texts)], FEWEST_TIMES, "Use its hour, or its seconds"),
        (
            "numbers with units",
            [x[0] for x in measures if is_amount],
            FEWEST_MEASURES,
            "Write plain numbers in one unit",
        ),
    ]:
        if len(found) >= max(fewest, half):
            raise ValueError(
                f"{title} holds {what}, such as {found[0][:60]!r}, which as categories would say "
                f"nothing about new values. {advice}, or else name it in categorical="
            )


def refuse_digit_dates(title: str, numbers: Float[np.ndarray, " n"]) -> None:
    """As numbers, 20240131 and 20240201 are 70 days apart."""
    some = pd.unique(numbers[:: max(1, len(numbers) // 200)])
    days = np.where(some > 1e13, some // 1e6, some)  # with a time of day
    may_be = len(some) > 1 and ((days > 1970e4) & (days < 2100e4) & (some % 1 == 0)).all()
    if may_be and not values.as_times([f"{day:.0f}T00" for day in days], False).hasnans:
        raise ValueError(
            f"{title} looks like dates, such as {some[0]:.0f}. {DATE_ADVICE}, or else name it in "
            "categorical=. If it is an amount, write it in another unit"
        )
