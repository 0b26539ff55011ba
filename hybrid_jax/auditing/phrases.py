"""Numbers as they read in a sentence."""

import math


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def sentence(clause: str) -> str:
    """A warning's text as a sentence. A first word that is code keeps its case."""
    is_word = clause.split(" ", 1)[0].isalpha()
    return (clause[:1].upper() + clause[1:] if is_word else clause).rstrip(".") + "."


def number(value: float, step: float = math.inf) -> str:
    """Three significant digits, or as many more as it takes to show a difference of `step`.

    >>> number(0.0046111), number(1234.5), number(1000.26, 0.3), number(math.inf)
    ('0.00461', '1,234', '1,000.3', 'infinite')
    """
    if not math.isfinite(value):
        return "infinite" if value > 0 else "n/a"
    if not 1e-6 <= abs(value) < 1e12:
        return f"{value + 0:.3g}"
    decimals = 2 - math.floor(math.log10(abs(value)))
    if 0 < step < math.inf:
        decimals = max(decimals, min(-math.floor(math.log10(step)), decimals + 9))
    text = f"{value:,.{max(decimals, 0)}f}"
    return text.rstrip("0").rstrip(".") if "." in text else text
