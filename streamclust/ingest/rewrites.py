"""Cleaning up keys and items."""

import re

from streamclust.ingest import columns
from streamclust.sequences.texts import Texts

_URL = r"^([A-Z]+ )?(https?://|/)"  # perhaps after an HTTP method
_UUID = r"[[:xdigit:]]{8}(?:-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}"
_ID = rf"/(?:\d+|{_UUID}|[[:xdigit:]]{{24,}})(/|$)", r"/:id\1"
_TO_PATH = [(r"(?s)[?#].*", ""), (r"^([A-Z]+ )?https?://[^/]*/?", r"\1/")]
# Twice, because a match takes the slash that the next id would start with.
_URL_RULES = {"raw": [], "path": _TO_PATH, "template": [*_TO_PATH, _ID, _ID]}

Rule = tuple[str, str]


class Rewriter:
    def __init__(self, rules: list[Rule], urls: str = "raw") -> None:
        self._rules, self._url_rules = rules, _URL_RULES[urls]

    def __call__(self, texts: Texts) -> Texts:
        if not self._rules and not self._url_rules:
            return texts
        values, which = columns.distinct(texts)
        if self._url_rules and (is_url := columns.matching(values, _URL)).any():
            values = columns.where(is_url, _apply(self._url_rules, values), values)
        # A rule that matches the empty text must not make somebody out of nobody.
        return columns.only(columns.present(values), _apply(self._rules, values)).take(which)


def parse_rule(text: str) -> Rule:
    regex, arrow, replacement = text.rpartition("=>")
    if not arrow or not regex.strip():
        raise ValueError("expected 'REGEX => REPLACEMENT'")
    rule = regex.removesuffix(" "), replacement.removeprefix(" ")
    _apply([rule], Texts.of(["item"]))
    return rule


def parse_pattern(pattern: str) -> str:
    """No regular expression starts with *, so that is a glob."""
    if pattern.startswith("*"):
        pattern = re.escape(pattern).replace(r"\*", ".*").replace(r"\?", ".") + "$"
    columns.matching(columns.blanks(1), pattern)
    return f"(?:{pattern})"


def _apply(rules: list[Rule], texts: Texts) -> Texts:
    for regex, replacement in rules:
        texts = columns.replaced(texts, regex, replacement)
    return texts
