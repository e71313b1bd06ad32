"""Fills a template, and puts into it all that the page needs: styles, scripts, data, and a policy against requests."""

import base64
import functools
import gzip
import hashlib
import json
import shlex
from importlib.util import find_spec
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from whyoom import __version__
from whyoom.base.errors import WhyoomError
from whyoom.base.redaction import redacted
from whyoom.base.units import counted, format_ranks, format_size
from whyoom.report.html.owners import OWNERS, stacked, without_crumbs
from whyoom.report.shown import describe_program, describe_ranks, describe_temporaries, harmless, short

TEMPLATES = Path(__file__).with_name("templates")
SCRIPTS = ("charts.js", "timeline.js", "sweep.js", "plans.js", "start.js")
# Plotly sets styles inline, and paints a heat map as an image.
POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'none'"
# Most of the wait is for Plotly to be parsed, and Chromium would otherwise parse much of it twice.
COMPILE_AT_ONCE = "//# allFunctionsCalledOnLoad\n"


def render(template: str, data: dict[str, object] | None, **values: object) -> bytes:
    """`data` is for the charts. A page without any carries no script."""
    data, values = redacted((data, values))  # a page also quotes the recording itself
    encoded = json.dumps({**(data or {}), "owners": OWNERS}, separators=(",", ":")).replace("<", "\\u003c")
    values |= {"policy": POLICY, "data": Markup(encoded), "script": None}
    if data:
        plotly, script = _plotly(), "\n".join((TEMPLATES / name).read_text("utf-8") for name in SCRIPTS)
        policy = f"{POLICY}; script-src {_fingerprint(plotly)} {_fingerprint(script)}"
        values |= {"policy": policy, "plotly": _packed(plotly), "script": Markup(script)}
    return _environment().get_template(template).render(values).encode(errors="replace")


def _plotly() -> str:
    """Importing the package would take longer than making the page."""
    spec = find_spec("plotly")
    file = Path(spec.origin).with_name("package_data") / "plotly.min.js" if spec and spec.origin else None
    if file is None or not file.is_file():
        raise WhyoomError("its charts need Plotly; run `pip install plotly`")
    return COMPILE_AT_ONCE + file.read_text("utf-8")


def _packed(script: str) -> Markup:
    """Less than half the size. `unpackPlotly` in charts.js undoes it."""
    return Markup(base64.b64encode(gzip.compress(script.encode(), compresslevel=6, mtime=0)).decode())


def _fingerprint(script: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"


@functools.cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: harmless(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(OWNERS=OWNERS, version=__version__, counted=counted)
    environment.filters.update(size=format_size, ranks=format_ranks, describe_ranks=describe_ranks, short=short)
    environment.filters.update(describe_program=describe_program, describe_temporaries=describe_temporaries)
    environment.filters.update(prose=_prose, stacked=stacked, shell=shlex.join, share=_share, sentence=_sentence)
    environment.filters.update(without_crumbs=without_crumbs)
    return environment


def _prose(words: str) -> Markup:
    """What a sentence has between backticks is set as code."""
    parts = harmless(words).split("`")
    if len(parts) % 2 == 0:
        parts = ["`".join(parts)]
    return Markup().join(Markup("<code>%s</code>") % part if index % 2 else part for index, part in enumerate(parts))


def _sentence(words: str) -> str:
    return words[:1].upper() + words[1:]


def _share(size: int, whole: int) -> str:
    return f"{100 * max(0, size) / whole:.2f}%" if whole > 0 else "0%"
