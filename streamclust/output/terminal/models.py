"""What `model show` and `model compare` print."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from rich.table import Table
from rich.text import Text

from streamclust.model.catalogue import Edit
from streamclust.model.descriptions import Description
from streamclust.model.matching import matches
from streamclust.model.model import Model
from streamclust.output.terminal import new_table, percent, printable
from streamclust.output.terminal.clusters import stability
from streamclust.settings import flag_for
from streamclust.settings.loading import brief


def shown(model: Model) -> Iterator[Text | Table]:
    yield Text(heading(model))
    settings = [f"{flag_for(name)} {text}" for name, text in _settings(model).items() if text]
    yield Text(printable(f"Settings: {', '.join(settings)}."))
    table = new_table("cluster", "share", "stability", "card")
    for card in sorted(model.descriptions, key=lambda each: -each.share):
        lines = [Text(printable(line)) for line in _card(model, card)]
        name = Text.assemble((printable(card.name), "bold"))
        table.add_row(
            str(card.cluster), _share(card), stability(card), Text("\n").join([name, *lines])
        )
    yield table
    if model.outdated:
        yield Text("* Counted before an edit. The next run with this model counts it again.")
    if model.dormant:
        names = (f"{id_} {model.catalogue.names.get(id_, '')}".strip() for id_ in model.dormant)
        yield Text(printable(f"Dormant: {', '.join(names)}."))
    if changes := model.identity.lineage:
        yield Text(f"At its last recluster: {', '.join(map(str, changes))}.")
    for edit in model.catalogue.edits:
        yield Text(printable(edit_line(edit)))


def compared(first: Model, second: Model) -> Iterator[Text | Table]:
    yield Text(f"First: {heading(first)}\nSecond: {heading(second)}")
    ours, theirs = _settings(first), _settings(second)
    for name in dict.fromkeys([*ours, *theirs]):
        if (ours.get(name), first.carried.get(name)) != (
            theirs.get(name),
            second.carried.get(name),
        ):
            texts = " and ".join(each.get(name) or "not set" for each in (ours, theirs))
            yield Text(printable(f"They differ in {flag_for(name)}: {texts}."))
    table = new_table("first", "share", "second", "share", "likeness", "names")
    for one, other, likeness in matches(first, second):
        cards = [_described(first, one), _described(second, other)]
        cells = [x for c in cards for x in ((str(c.cluster), _share(c)) if c else ("none", ""))]
        names = dict.fromkeys(printable(card.name) for card in cards if card)
        table.add_row(*cells, f"{likeness:.2f}" if likeness else "", Text("\n".join(names)))
    yield table


def heading(model: Model) -> str:
    fit, period = model.fit, " from about {} to {}".format(*model.period) if model.period else ""
    return (
        f"Model {model.number}, {len(model.ids)} clusters, fitted by {model.algorithm} on "
        f"{fit.sample_size:,} of {fit.population:,} sequences{period}."
    )


def edit_line(edit: Edit) -> str:
    when = f", {datetime.fromtimestamp(edit.at, UTC):%Y-%m-%d %H:%M} UTC" if edit.at else ""
    name, rule = f' "{edit.name}"' if edit.name else "", f" by {edit.rule}" if edit.rule else ""
    return f"Model {edit.model}{when}: {edit}{name}{rule}."


def _settings(model: Model) -> dict[str, str]:
    """As text, which is empty for one that is off."""

    def text(value: Any) -> str:
        if isinstance(value, dict):
            return brief(value)
        if isinstance(value, list):
            return " ".join(map(repr, value))
        return "" if value is None or value is False else "on" if value is True else str(value)

    every = {"algorithm": model.algorithm, "k": model.k, **model.carried}
    return {name: text(value) for name, value in every.items()}


def _described(model: Model, id_: int | None) -> Description | None:
    return next((card for card in model.descriptions if card.cluster == id_), None)


def _share(card: Description) -> str:
    return ("" if card.withheld or card.uncounted else f"{card.share:.1%}") + "*" * card.outdated


def _card(model: Model, card: Description) -> Iterator[str]:
    for source, target, rules in model.catalogue.moves:
        if target == card.cluster and not rules:
            yield f"includes cluster {source}"
    if segment := model.catalogue.segments.get(card.cluster):
        among = "pinned" if segment.source is None else f"of cluster {segment.source}"
        yield f"{among}: {segment.rule}"
    yield from (f"{percent(each.support):>4} {each.rule}" for each in card.rules)
    yield from (
        f"{percent(each.support):>4} follow {' … '.join(each.items)}" for each in card.paths
    )
    yield from (f"{percent(t.support):>4} have {t.pattern} ({t.lift:.1f}x)" for t in card.patterns)
    yield from (f"{percent(each.support):>4} end at {each.pattern}" for each in card.endings)
    yield from (f"     lacks {each.item}" for each in card.lacks)
