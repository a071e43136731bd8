"""The user's patterns for keys and items."""

import re
import unicodedata

from streamclust.columns.texts import Texts
from streamclust.ingest import columns

Rule = tuple[str, str]


def rewritten(texts: Texts, rules: list[Rule]) -> Texts:
    if not rules:
        return texts
    values, which = columns.distinct(texts)
    changed = values
    for regex, replacement in rules:
        changed = columns.replaced(changed, regex, replacement)
    # A rule that matches the empty text must not make somebody out of nobody.
    return columns.only(columns.present(values), changed).take(which)


def parse_rule(text: str) -> Rule:
    regex, arrow, replacement = unicodedata.normalize("NFC", text).rpartition("=>")
    if not arrow or not regex.strip():
        raise ValueError("expected 'REGEX => REPLACEMENT'")
    rule = regex.removesuffix(" "), replacement.removeprefix(" ")
    rewritten(Texts.of(["item"]), [rule])
    return rule


def parse_pattern(pattern: str) -> str:
    """No regular expression starts with *, so that is a glob."""
    pattern = unicodedata.normalize("NFC", pattern)
    if pattern.startswith("*"):
        pattern = re.escape(pattern).replace(r"\*", ".*").replace(r"\?", ".") + "$"
    columns.matching(Texts.blank(1), pattern)
    return f"(?:{pattern})"
