"""The result of an audit, and the forms that it can be shown and saved in."""

import html
import json
from pathlib import Path

from hybrid_jax.auditing.destinations import destination
from hybrid_jax.auditing.findings import Findings
from hybrid_jax.auditing.render import words
from hybrid_jax.support.atomic import StrPath, atomic_path

FORMULA_STARTS = ("=", "+", "-", "@")


class Audit(Findings):
    """`Findings` that print as a summary, show in a notebook as a page, and can be saved."""

    def __str__(self) -> str:
        return words.summary(self)

    def __repr__(self) -> str:
        return f"Audit({self.description}: {words.headline(self)})"

    def _repr_html_(self) -> str:
        # A frame keeps the page's style apart from the notebook's.
        return (
            f'<iframe title="Audit" sandbox srcdoc="{html.escape(self.to_html())}" '
            'style="width:100%;height:44em;border:1px solid #ccc"></iframe>'
        )

    def to_html(self) -> str:
        from hybrid_jax.auditing.render.page import page  # Matplotlib takes a second to load

        return page(self)

    def save(self, out: StrPath) -> Path:
        """Write the page (.html), the numbers (.json) or the coverage table (.csv).

        A folder gets an audit.html. Returns the file's path.
        """
        path = destination(out)
        if path.suffix.lower() == ".json":
            text = json.dumps({"version": 1} | self.to_dict(), indent=1, allow_nan=False)
        elif path.suffix.lower() == ".csv":
            text = self.coverage.rename(index=_inert).to_csv(lineterminator="\r\n")
        else:
            text = self.to_html()
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_path(path) as scratch:
            scratch.write_text(text, "utf-8", errors="backslashreplace", newline="")
        return path


def _inert(label: object) -> object:
    """A label that a spreadsheet will not take for a formula."""
    risky = isinstance(label, str) and label.lstrip().startswith(FORMULA_STARTS)
    return f"'{label}" if risky else label
