"""One HTML file that needs nothing else. Its policy allows no request, and no script but its own."""

import base64
import functools
import hashlib
from pathlib import Path

import jinja2
from markupsafe import Markup

from trtcompat.report import plot
from trtcompat.report.document import Badge, Document, as_sentence
from trtcompat.text import printable_lines

_ASSETS = Path(__file__).parent / "assets"


def _prose(text: str) -> Markup:
    """Our own sentences put commands between backticks."""
    pieces = printable_lines(text).split("`")
    if len(pieces) % 2 == 0:
        return Markup.escape(printable_lines(text))
    return Markup().join(Markup("<code>{}</code>").format(p) if n % 2 else p for n, p in enumerate(pieces))


@functools.cache
def template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_ASSETS),
        autoescape=True,
        optimized=False,  # It is rendered once, so compiling is the cost.
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: printable_lines(value) if type(value) is str else value,
    )
    environment.filters.update(
        prose=_prose, sentence=as_sentence, flat=lambda lists: [one for inner in lists for one in inner]
    )
    environment.tests["badge"] = lambda value: isinstance(value, Badge)
    return environment.get_template("report.html")


def render_html(document: Document) -> str:
    script, style = ((_ASSETS / name).read_text(encoding="utf-8") for name in ("report.js", "report.css"))
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return template().render(
        document=document, plot=plot, script=Markup(script), style=Markup(style), script_hash=script_hash
    )
