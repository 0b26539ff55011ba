"""An audit as one HTML page, with no scripts and nothing to fetch."""

import base64
import io

import jinja2
import matplotlib as mpl

from hybrid_jax import __version__
from hybrid_jax.auditing.findings import Findings
from hybrid_jax.auditing.limits import FEWEST_SHOWN
from hybrid_jax.auditing.phrases import number
from hybrid_jax.auditing.render import figures, words
from hybrid_jax.drawing.style import Figure

MOST_TABLE_ROWS = 200


def page(found: Findings) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(
        label=words.label,
        number=number,
        percent=words.percent,
        between=lambda ends: words.between(*ends),
        picture=_picture,
    )
    return templates.get_template("page.html.jinja").render(
        found=found,
        headline=words.headline(found),
        reasons=words.reasons(found),
        balance=found.forecast and words.balance(found.forecast),
        log_next=words.log_next(found),
        answers=words.answers(found),
        unit=words.unit(found),
        plots=figures.plots(found),
        most_rows=MOST_TABLE_ROWS,
        fewest=FEWEST_SHOWN,
        version=__version__,
    )


def _picture(figure: Figure) -> str:
    """An SVG as an image's address. Its text stays text, so the browser's fonts draw any label."""
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "audit"}):
        figure.savefig(svg := io.StringIO(), format="svg", metadata={"Date": None})
    text = figures.with_own_characters(svg.getvalue())
    return "data:image/svg+xml;base64," + base64.b64encode(text.encode()).decode()
