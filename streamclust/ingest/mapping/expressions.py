"""The little language that settings name fields in.

    user.id                     a field, or a path into nested ones
    user.id or device           the first that has a value
    {method} {path or url}      a template, which has a value only if all its parts do
    path if event=page_view     a value only where a condition holds
    visitor_addr                whom a request in an access log is from, behind any proxies

A condition is FIELD=a,b (one of these, in any letter case), FIELD~REGEX, a comparison with a number
such as FIELD>=2, or "FIELD is bot" for a user agent.
"""

import functools
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from streamclust.columns.texts import Texts
from streamclust.ingest import columns
from streamclust.ingest.amounts import amounts
from streamclust.ingest.mapping.bots import is_bot
from streamclust.ingest.mapping.visitors import Visitors
from streamclust.ingest.records import USABLE, Records
from streamclust.kernels import Bools, Bytes

_OR_OUTSIDE_BRACES = re.compile(r" or (?![^{}]*\})")
_IF_OUTSIDE_BRACES = re.compile(r" if (?![^{}]*\})")
_BRACES = re.compile(r"\{([^{}]+)\}")
_CONDITION = re.compile(r"([^=~]+?)(=|~|(?:[<>]=?| is )(?=[^=~]*$))(.*)", re.DOTALL)
_COMPARISONS = {"<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal}
_VISITOR = "visitor_addr"
_OF_A_VISITOR = "remote_addr", "http_x_forwarded_for", "http_user_agent"
_EXPECTED = "expected FIELD=a,b, FIELD~REGEX, FIELD>NUMBER or FIELD is bot"


class Expression(Protocol):
    """Gives each record a text, which is empty where it has no value."""

    def __call__(self, records: Records, wanted: Bools | None = None) -> Texts:
        """Given the `wanted` rows, the others may have anything."""

    def fields(self) -> list[str]: ...

    def answerable(self, known: set[str]) -> bool:
        """Whether records with these fields could give it a value."""


@dataclass
class Field:
    """One field, less the values that stand for nothing."""

    name: str
    placeholders: Sequence[bytes]

    def __call__(self, records: Records, wanted: Bools | None = None) -> Texts:
        texts = records.column(self.name)
        for placeholder in self.placeholders if len(texts.data) else ():
            texts = columns.without(texts, placeholder)
        return texts

    def fields(self) -> list[str]:
        return [self.name]

    def answerable(self, known: set[str]) -> bool:
        return self.name in known


@dataclass
class First:
    """The first of several choices that has a value."""

    choices: list[Expression]

    def __call__(self, records: Records, wanted: Bools | None = None) -> Texts:
        texts, missing = None, wanted
        for choice in self.choices:
            if len((found := choice(records, missing)).data):
                texts = (
                    found
                    if texts is None or missing is None
                    else columns.where(missing, found, texts)
                )
                lacking = found.starts[1:] == found.starts[:-1]
                missing = lacking if missing is None else missing & lacking
                if not np.count_nonzero(missing):
                    break
        return texts or found

    def fields(self) -> list[str]:
        return [field for choice in self.choices for field in choice.fields()]

    def answerable(self, known: set[str]) -> bool:
        return any(choice.answerable(known) for choice in self.choices)


@dataclass
class Template:
    """Values with words between them."""

    words: list[Bytes]  # before, between and after the parts
    parts: list[Expression]

    def __call__(self, records: Records, wanted: Bools | None = None) -> Texts:
        values = []
        for part in self.parts:
            values.append(value := part(records, wanted))
            if not len(value.data):  # as with most of a preset's choices
                return value
        everyone = np.ones(len(records.flaws), bool)
        return columns.filled_in(self.words, values, everyone if wanted is None else wanted)

    def fields(self) -> list[str]:
        return First(self.parts).fields()

    def answerable(self, known: set[str]) -> bool:
        return all(part.answerable(known) for part in self.parts)


@dataclass
class Condition:
    """Whether an expression's value passes a test."""

    subject: Expression
    test: Callable[[Texts], Bools]

    def __call__(self, records: Records) -> Bools:
        texts = self.subject(records)
        return self.test(texts) if len(texts.data) else np.full(texts.size, self._holds_of_nothing)

    @functools.cached_property
    def _holds_of_nothing(self) -> bool:
        return bool(self.test(Texts.blank(1))[0])


@dataclass
class Provided:
    """A value that counts only where a condition holds."""

    value: Expression
    condition: Condition

    def __call__(self, records: Records, wanted: Bools | None = None) -> Texts:
        texts = self.value(records, wanted)
        return columns.only(self.condition(records), texts) if len(texts.data) else texts

    def fields(self) -> list[str]:
        return self.value.fields() + self.condition.subject.fields()

    def answerable(self, known: set[str]) -> bool:
        return self.value.answerable(known)


class Visitor:
    """Whom a request is from, given its address, its forwarded header and its browser."""

    def __init__(self, parts: list[Expression]) -> None:
        self._parts, self._visitors = parts, Visitors()

    def __call__(self, records: Records, wanted: Bools | None = None) -> Texts:
        return self._visitors.addresses(*(part(records) for part in self._parts))

    def fields(self) -> list[str]:
        return First(self._parts).fields()

    def answerable(self, known: set[str]) -> bool:
        return First(self._parts[:2]).answerable(known)


@dataclass
class Parser:
    """Raises ValueError for a condition that it cannot read."""

    envelope: str | None = None
    placeholders: Sequence[bytes] = ()

    def expression(self, text: str) -> Expression:
        """A column may be called "Drug or dose", so a field of exactly this name comes first."""
        parsed = self._first(text)
        if is_plain(text):
            return parsed
        return First([Field(text, self.placeholders), parsed])

    def condition(self, text: str) -> Condition:
        found = _CONDITION.fullmatch(text)
        if not found:
            raise ValueError(_EXPECTED)
        subject, operator, operand = found.groups()
        test = _test(operator, unicodedata.normalize("NFC", operand))
        return Condition(Parser(self.envelope)._first(subject), test)

    def _first(self, text: str) -> Expression:
        choices = [self._choice(choice) for choice in _OR_OUTSIDE_BRACES.split(text)]
        return First(choices) if len(choices) > 1 else choices[0]

    def _choice(self, text: str) -> Expression:
        *values, condition = _IF_OUTSIDE_BRACES.split(text)
        found = _CONDITION.fullmatch(condition) if values else None
        if found and (found[2] != " is " or found[3] == "bot"):
            return Provided(self._choice(" if ".join(values)), self.condition(condition))
        pieces = _BRACES.split(text.strip())
        if len(pieces) > 1:
            words = [Texts.of([word]).data for word in pieces[::2]]
            return Template(words, [self._first(part) for part in pieces[1::2]])
        field = self._field(name := text.strip())
        if name == _VISITOR:
            return First([field, Visitor(list(map(self._field, _OF_A_VISITOR)))])
        return field

    def _field(self, name: str) -> Expression:
        field = Field(name, self.placeholders)
        if not self.envelope:
            return field
        return First([field, Field(f"{self.envelope}.{name}", self.placeholders)])


def any_holds(conditions: Iterable[Condition], records: Records) -> Bools:
    """Never of a record that could not be read."""
    holds = np.zeros(len(records.flaws), bool)
    for condition in conditions:
        holds |= condition(records)
    return np.asarray(holds & (records.flaws == USABLE))


def _test(operator: str, operand: str) -> Callable[[Texts], Bools]:
    if operator == "=" and operand.isascii():
        words = Texts.of(value.strip().lower() for value in operand.split(","))
        return lambda texts: columns.one_of(texts, words)
    test = _slow_test(operator, operand)

    def of_each_value(texts: Texts) -> Bools:
        values, which = columns.distinct(texts)
        return test(columns.composed(values)).take(which)

    return of_each_value


def _slow_test(operator: str, operand: str) -> Callable[[Texts], Bools]:
    if operator in _COMPARISONS:
        [limit] = columns.numbers(Texts.of([operand.strip()]))
        if np.isnan(limit):
            raise ValueError(f"expected a number such as 2.5 after {operator}")
        return lambda values: _COMPARISONS[operator](amounts(values), limit)
    if operator == " is ":
        if operand.strip() != "bot":
            raise ValueError(_EXPECTED)
        return lambda values: np.fromiter(map(is_bot, values.to_list()), np.bool_, values.size)
    if operator == "=":
        operand = f"(?i)^({'|'.join(re.escape(value.strip()) for value in operand.split(','))})$"
    columns.matching(Texts.blank(1), operand)
    return lambda values: columns.matching(values, operand)


def is_plain(text: str) -> bool:
    return not re.search(r" or | if |\{", text)
