"""The one page behind `/` and `replay --report`: a single file that loads nothing."""

import base64
import hashlib
from collections import Counter
from importlib.resources import files
from string import Template
from typing import Any

import orjson

from streamclust.columns.batch import SequenceBatch
from streamclust.model.fitting import recounted
from streamclust.model.model import Model
from streamclust.output.clusters import clusters_of
from streamclust.output.views import even_sample, views_of
from streamclust.settings import Settings

_SCRIPTS = "words", "cards", "outcomes", "charts", "flow", "empty", "redraw", "page"


def contents(
    model: Model | None, held: list[list[SequenceBatch]], settings: Settings, windowed: bool = True
) -> dict[str, Any]:
    """What is slow to work out. The page also needs "history" and "feed"."""
    sample = even_sample(held, settings.sample_size, settings.seed)
    if model and model.outdated and sample.size:
        model = recounted(model, sample, settings)
    views = views_of(sample, model, settings.min_keys, windowed) if model else {}
    return clusters_of(model) | {"min_keys": settings.min_keys, "views": views}


def totals(records: int, skipped: Counter[str], closed: int, outliers: int) -> dict[str, Any]:
    """The part of "feed" that a report has too."""
    return {"records": records, "skipped": +skipped, "closed": closed, "outliers": outliers}


def page(data: dict[str, Any] | None = None) -> bytes:
    """With its data, or else asking the service that served it."""
    style, script = _asset("page.css"), "\n".join(_asset(f"{name}.js") for name in _SCRIPTS)
    policy = (
        f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}; img-src data:; "
        f"connect-src '{'none' if data else 'self'}'; base-uri 'none'; form-action 'none'"
    )
    # With no "<" in it, no item's name can end the element that holds the data.
    embedded = orjson.dumps(data).decode().replace("<", r"\u003c")
    template = Template(_asset("page.html"))
    return template.substitute(policy=policy, style=style, script=script, data=embedded).encode()


def _asset(name: str) -> str:
    return files(__name__).joinpath(name).read_text("utf-8")


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
