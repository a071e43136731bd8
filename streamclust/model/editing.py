"""The edits that people make. Each takes a model and gives the next, with the same fit."""

import dataclasses
import difflib
import warnings
from collections.abc import Sequence

import numpy as np

from streamclust.errors import StreamclustError
from streamclust.model.catalogue import MOST_EDITS, Catalogue, Edit, Move
from streamclust.model.descriptions import Description
from streamclust.model.model import Model
from streamclust.model.segments import Rule

LONGEST_NAME = 100
MOST_MOVES = 64
_LEAST_PART = 0.1  # of a cluster, for a split without a rule

Rules = str | Sequence[str]


def rename(model: Model, cluster: int, name: str) -> Model:
    """Give a cluster a name that lasts. It may be dormant."""
    _require(model, cluster, dormant_too=True)
    catalogue = _named(model.catalogue, cluster, name)
    return _next(model, catalogue, Edit("rename", cluster, name=catalogue.names[cluster]), ())


def merge(model: Model, kept: int, other: int) -> Model:
    """Publish the sequences of `other` as those of `kept`."""
    _require(model, kept, dormant_too=True)
    _require(model, other, dormant_too=True)
    if kept == other:
        raise StreamclustError(f"cluster {kept} cannot be merged with itself")
    merged = _next(model, _moved(model, Move(other, kept)), Edit("merge", other, kept), [kept])
    parts = [card for card in model.descriptions if card.cluster in (kept, other)]

    def summed(card: Description) -> Description:
        if card.cluster != kept or not parts:
            return card
        name = " | ".join(part.name for part in parts if not part.withheld) or parts[0].name
        return Description(
            kept,
            round(sum(part.share for part in parts), 4),
            name=merged.catalogue.names.get(kept, name),
            withheld=all(part.withheld for part in parts),
            size=sum(part.size or 0 for part in parts) or None,
            outdated=True,
        )

    return dataclasses.replace(merged, descriptions=tuple(map(summed, merged.descriptions)))


def split(model: Model, cluster: int, rules: Rules = (), name: str | None = None) -> Model:
    """Make a new cluster of the members that meet all the rules.

    With no rule, it is of those that have the item which divides the cluster most evenly.
    """
    _require(model, cluster)
    parsed = _parsed(model, rules) or (_dividing_rule(model, cluster),)
    return _with_segment(model, Move(cluster, model.identity.next_id, parsed), name)


def pin(model: Model, name: str, rules: Rules) -> Model:
    """Make a new cluster of all the sequences that meet all the rules."""
    if not (parsed := _parsed(model, rules)):
        raise StreamclustError("a pin needs a rule, such as 'has purchase'")
    return _with_segment(model, Move(None, model.identity.next_id, parsed), name)


def reset(model: Model, cluster: int) -> Model:
    """Take back a cluster's name, its merges, its splits, and the pin or split that made it."""
    if cluster not in model.catalogue.edited:
        raise StreamclustError(f"cluster {cluster} has not been edited")
    catalogue = model.catalogue.without(cluster)
    moved = (catalogue.moves, catalogue.parts) != (model.catalogue.moves, model.catalogue.parts)
    changed = catalogue.ids(model.identity.ids).tolist() if moved else [cluster]
    return _next(model, catalogue, Edit("reset", cluster), changed)


def _with_segment(model: Model, move: Move, name: str | None) -> Model:
    for other in model.catalogue.segments.values():
        if other.meaning == move.meaning:
            raise StreamclustError(f"cluster {other.target} already has the rule {other.rule!r}")
    catalogue = _moved(model, move)
    if name is not None:
        catalogue = _named(catalogue, move.target, name)
    model = dataclasses.replace(model, identity=model.identity._replace(next_id=move.target + 1))
    given = catalogue.names.get(move.target)
    if move.source is None:
        edit = Edit("pin", move.target, None, given, move.rule)
        return _next(model, catalogue, edit, model.ids.tolist())
    edit = Edit("split", move.target, move.source, given, move.rule)
    return _next(model, catalogue, edit, [move.source])


def _next(model: Model, catalogue: Catalogue, edit: Edit, changed: Sequence[int]) -> Model:
    """A model has no sequences to count, so the cards of `changed` clusters become outdated."""
    number, cards = model.number + 1, {card.cluster: card for card in model.descriptions}
    edits = (*catalogue.edits, dataclasses.replace(edit, model=number))[-MOST_EDITS:]
    catalogue = catalogue._replace(edits=edits, news=min(catalogue.news + 1, len(edits)))

    def card(id_: int) -> Description:
        segment = catalogue.segments.get(id_)
        plain = segment.rule if segment else f"cluster {id_}"
        old = cards.get(id_) or Description(id_, 0, name=plain, outdated=True)
        name = plain if edit.kind == "reset" and id_ == edit.cluster else old.name
        outdated = old.outdated or id_ in changed
        return dataclasses.replace(old, name=catalogue.names.get(id_, name), outdated=outdated)

    return dataclasses.replace(
        model,
        number=number,
        recluster=number,
        identity=model.identity._replace(lineage=()),
        catalogue=catalogue,
        descriptions=tuple(map(card, sorted(catalogue.ids(model.identity.ids).tolist()))),
    )


def _require(model: Model, cluster: int, dormant_too: bool = False) -> None:
    if cluster in model.ids or (dormant_too and cluster in model.dormant):
        return
    whole = model.catalogue.merged(cluster)
    why = f"is merged into {whole}" if whole != cluster else "is not in the model"
    why = "is dormant" if cluster in model.dormant else why
    ids = ", ".join(map(str, sorted(model.ids.tolist())))
    raise StreamclustError(f"cluster {cluster} {why}; the clusters are {ids}")


def _named(catalogue: Catalogue, cluster: int, name: str) -> Catalogue:
    name = name.strip()
    if not 0 < len(name) <= LONGEST_NAME or not name.isprintable():
        raise StreamclustError(f"a name is 1 to {LONGEST_NAME} printable characters on one line")
    for other, theirs in catalogue.names.items():
        if theirs == name and cluster != other == catalogue.merged(other):
            raise StreamclustError(f"cluster {other} is already named {name!r}")
    return catalogue._replace(names={**catalogue.names, cluster: name})


def _moved(model: Model, move: Move) -> Catalogue:
    if len(model.catalogue.moves) >= MOST_MOVES:
        raise StreamclustError(f"a model has at most {MOST_MOVES} merges, splits and pins")
    return model.catalogue._replace(moves=(*model.catalogue.moves, move))


def _parsed(model: Model, texts: Rules) -> tuple[Rule, ...]:
    items, shown = model.fit.names.to_list(), model.fit.readable(model.fit.names)

    def known(words: str) -> list[str]:
        spellings = zip(items, shown, strict=True)
        labels = model.fit.item_labels
        return [item for item, name in spellings if words in (item, name, labels.get(item))]

    rules = tuple(Rule.parse(text, known) for text in ([texts] if type(texts) is str else texts))
    for item in sorted({item for rule in rules for item in rule.items} - {*items}):
        hint = "".join(f"; did you mean {c!r}?" for c in difflib.get_close_matches(item, shown, 1))
        warnings.warn(f"the model's sample had no item {item!r}{hint}", stacklevel=3)
    return rules


def _dividing_rule(model: Model, cluster: int) -> Rule:
    """From the profiles of its behaviours, among the items that enough keys share to be named."""
    fit, hashes = model.fit, model.fit.names.hashes()
    holders, members = np.zeros(len(hashes)), 0
    for profile in model.profiles(cluster):
        _, items, features = np.intersect1d(hashes, profile.features, return_indices=True)
        holders[items] += profile.shares[features] * profile.size
        members += profile.size
    used = {item for move in model.catalogue.moves for rule in move.rules for item in rule.items}
    patterns = map(fit.clusterer.patterns.pattern, np.flatnonzero(model.public_patterns).tolist())
    names, shown = fit.names.to_list(), fit.readable(fit.names)
    public = sorted({item for each in patterns for item in each.items if names[item] not in used})
    imbalance = np.abs(holders / max(members, 1) - 0.5)
    best = min(public, key=lambda item: imbalance[item], default=None)
    if best is None or imbalance[best] > 0.5 - _LEAST_PART:
        raise StreamclustError(f"no item is known to divide cluster {cluster}: give a rule")
    return Rule(f"has {shown[best]}", "has", (names[best],))
