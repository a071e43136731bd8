"""What is measured of each sequence, and which sequences are kept."""

import re
from typing import Annotated, NamedTuple, Self

from pydantic import AfterValidator, Field

from streamclust.settings.carried import Carrier
from streamclust.settings.group import SettingsGroup
from streamclust.settings.kinds import Names, setting

PERIODS = ("day", "week", "month")  # for --by
_MOST = 32  # outcomes or breakdowns, as each is a column of every event
_NAME = r"\w[\w -]{0,63}"
_ITEM = r'(?:"(.+)"|((?:(?! to ).)+))'
_FORMS = "has ITEM, where CONDITION, sum FIELD or from ITEM to ITEM"


class Measure(NamedTuple):
    """What to look for in a sequence's records."""

    verb: str  # has, where, sum or from
    operands: tuple[str, ...]

    @classmethod
    def parse(cls, text: str) -> Self:
        verb, _, rest = text.strip().partition(" ")
        if verb not in ("has", "where", "sum", "from") or not (rest := rest.strip()):
            raise ValueError(f"expected {_FORMS}")
        if verb != "from":
            is_quoted = verb == "has" and re.fullmatch(r'".+"', rest)
            return cls(verb, (rest[1:-1] if is_quoted else rest,))
        if not (found := re.fullmatch(f"{_ITEM} to {_ITEM}", rest)):
            raise ValueError('expected from ITEM to ITEM; put an item such as "add to cart" in "…"')
        return cls(verb, tuple(item.strip() for item in found.groups() if item))

    @classmethod
    def parse_test(cls, text: str) -> Self:
        """One that a sequence passes or fails. The word `where` may be left out."""
        return cls.parse(text if text.startswith(("has ", "where ")) else f"where {text}")

    @property
    def kind(self) -> str:
        return {"sum": "amount", "from": "time"}.get(self.verb, "rate")


def _outcomes(texts: list[str]) -> dict[str, Measure]:
    outcomes = {}
    for text in texts:
        if not (found := re.fullmatch(f"({_NAME})=(.*)", text.strip(), re.DOTALL)):
            raise ValueError(f"{text!r} is not a name, then =, then {_FORMS}")
        if (name := found[1].strip()) in outcomes:
            raise ValueError(f"there are two outcomes named {name!r}")
        try:
            outcomes[name] = Measure.parse(found[2])
        except ValueError as error:
            raise ValueError(f"{text!r}: {error}") from None
    return outcomes


def _checked(texts: list[str]) -> list[str]:
    _outcomes(texts)
    return texts


class OutcomeSettings(SettingsGroup):
    """Outcomes"""

    outcome: Annotated[Names, Field(max_length=_MOST), AfterValidator(_checked)] = setting(
        [],
        "measure each sequence: 'NAME=has ITEM', 'NAME=where CONDITION', 'NAME=sum FIELD' "
        "or 'NAME=from ITEM to ITEM'",
        Carrier.STATE,
    )
    by: Annotated[Names, Field(max_length=_MOST)] = setting(
        [], "break the clusters down by this field, or by day, week or month", Carrier.STATE
    )
    keep_sequence_if: Names = setting(
        [], "keep only sequences that pass 'has ITEM' or 'where CONDITION'", Carrier.STATE
    )
    drop_sequence_if: Names = setting(
        [], "leave out sequences that pass such a test", Carrier.STATE
    )

    @property
    def outcomes(self) -> dict[str, Measure]:
        return _outcomes(self.outcome)
