"""A data frame that goes into a paper with its names as they were written."""

import html
import re
import unicodedata
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from hybrid_jax.support.atomic import atomic_path

LATEX = {
    **{symbol: rf"\{symbol}" for symbol in "&%$#_{}"},
    # After a row's end or a rule, these would begin an optional argument.
    **{symbol: f"{{{symbol}}}" for symbol in "[]*"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"},
    **{"∞": r"$\infty$", "−": "$-$", "≤": r"$\leq$", "≥": r"$\geq$", "√": r"$\surd$"},
    **{chr(ord("₀") + digit): f"$_{digit}$" for digit in range(10)},
    **{
        letter: f"$\\{name.lower() if letter.islower() else name.title()}$"
        for letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"
        for name in [unicodedata.name(letter).split()[-1].replace("LAMDA", "LAMBDA")]
    },
}


class Column(pd.Series):
    """Reshaping, as by `pivot`, goes through a series, which must lead back to a `Comparison`."""

    @property
    def _constructor(self) -> type["Column"]:
        return Column

    @property
    def _constructor_expanddim(self) -> type["Comparison"]:
        return Comparison


class Comparison(pd.DataFrame):
    """A DataFrame whose `to_latex` and `to_markdown` escape text, round, and drop row numbers."""

    @property
    def _constructor(self) -> type["Comparison"]:
        return Comparison

    @property
    def _constructor_sliced(self) -> type[Column]:
        return Column

    def to_latex(self, buf: Any = None, **options: Any) -> str | None:
        """With rules from the booktabs package. `escape=False` is for names that hold LaTeX."""
        options.setdefault("index", self._has_names)
        options.setdefault("float_format", _latex_number)
        chosen, is_escaped = options.pop("columns", None), options.pop("escape", None) is not False
        shown = self if chosen is None else self[list(chosen)]
        shown = shown._escaped(_latex) if is_escaped else pd.DataFrame(shown)
        return _written(shown.to_latex(escape=False, **options), buf)

    def to_markdown(self, buf: Any = None, **options: Any) -> str | None:
        options.setdefault("index", self._has_names)
        options.setdefault("floatfmt", ".4g")
        shown = self._escaped(_markdown)
        # A name such as "1e5" is not a number to round.
        texts = [not pd.api.types.is_numeric_dtype(kind) for kind in shown.dtypes]
        places = [
            place for place, is_text in enumerate([True] * options["index"] + texts) if is_text
        ]
        return _written(shown.to_markdown(**{"disable_numparse": places} | options) + "\n", buf)

    @property
    def _has_names(self) -> bool:
        return any(self.index.names)

    def _escaped(self, escape: Callable[[Any], Any]) -> pd.DataFrame:
        plain = pd.DataFrame(self).map(escape).rename(index=escape, columns=escape)
        return plain.rename_axis(index=escape, columns=escape)


def _latex(text: Any) -> Any:
    if not isinstance(text, str):
        return text
    return unicodedata.normalize("NFC", " ".join(text.split())).translate(str.maketrans(LATEX))


def _markdown(text: Any) -> Any:
    if not isinstance(text, str):
        return text
    text = html.escape(" ".join(text.split()), quote=False)
    # An underscore between letters begins no emphasis, but not every renderer agrees.
    return re.sub(r"[\\`*_\[\]|$~]", r"\\\g<0>", text)


def _latex_number(value: float) -> str:
    """
    >>> _latex_number(-12345.6), _latex_number(3.21e-9)
    ('$-12346$', '$3.21 \\\\times 10^{-9}$')
    """
    digits, _, power = f"{value:{'.0f' if abs(value) >= 100 else '.3g'}}".partition("e")
    return rf"${digits} \times 10^{{{int(power)}}}$" if power else f"${digits}$"


def _written(text: str, target: Any) -> str | None:
    if target is None:
        return text
    if hasattr(target, "write"):
        target.write(text)
    else:
        with atomic_path(Path(target).expanduser()) as scratch:
            scratch.write_text(text, encoding="utf-8")
    return None
