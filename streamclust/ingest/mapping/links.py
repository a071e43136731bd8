"""Which records say who is on a key, or that one id has become another."""

import numpy as np

from streamclust.columns.details import PERSON
from streamclust.columns.events import Events
from streamclust.columns.roles import LINK_ITEM, are_same, with_roles
from streamclust.columns.texts import Texts
from streamclust.ingest import columns
from streamclust.ingest.records import FLAW, USABLE, Flaws
from streamclust.kernels import Bools

_NO_EVENT = [FLAW["missing_key"], FLAW["missing_item"], FLAW["dropped"]]


def link_flaws(
    keys: Texts, persons: Texts | None, flaws: Flaws, called: Bools, merged_from: Texts | None
) -> tuple[Bools, Flaws]:
    """Which records go on as links, and what is wrong with the others.

    Those that `link_if` has `called` links do, and merges that make no event, if they have two ids.
    """
    merging = columns.present(merged_from or Texts.blank(keys.size))
    if not (called.any() or merging.any()):
        return called, flaws
    lacks_event = np.isin(flaws, _NO_EVENT)
    called = called & ((flaws == USABLE) | lacks_event)
    if persons is None:
        two_ids = merging & columns.present(keys)
    else:
        on_device = columns.present(keys) & ~are_same(keys, persons)
        two_ids = columns.present(persons) & (merging | on_device)
    links = two_ids & (called | (merging & lacks_event))
    return links, np.where(links, np.int8(USABLE), np.where(called, FLAW["filtered"], flaws))


def with_links(events: Events, links: Bools, merged_from: Texts | None) -> Events:
    """With every row's role. A link has an item of its own, and its person if it lacks a key."""
    if links.any():
        keys, persons = events.keys, (events.details or {}).get(PERSON, events.keys)
        events = events._replace(
            keys=columns.where(links & ~columns.present(keys), persons, keys),
            items=columns.where(links, columns.repeated(LINK_ITEM, events.size), events.items),
        )
    return with_roles(events, links, merged_from)
