"""Which user agents are no people, by the list that the crawler-user-agents package keeps."""

import functools
import re
from collections import defaultdict

# What programs that are on no list say of themselves. CUBOT makes telephones.
_DECLARED = re.compile(
    r"(?i)bot/\d|\bbot\b|(?<!cu)bot($|[;)])|crawler|spider($|[/;)+-])|headless|-probe/|health.?check"
)
_DEVICE = re.compile(r"Mozilla/5.0.\((?!.*(compatible|http|@))|.*(Dalvik/|CFNetwork/)")
_ALSO_APPS = "social-preview"  # whose names are in the agents of their built-in browsers too
_LIBRARIES = "http-library"  # with which apps and servers report what people do
_SHORTEST_SURE = 8  # a shorter name may also be a telephone's or an app's
_LITERAL_START = re.compile(r"\^?([\w !;-]{3})(?![?*{])[^|]*$")
_LONGEST = 512


@functools.lru_cache(maxsize=1 << 15)
def is_bot(agent: str) -> bool:
    agent = agent[:_LONGEST]
    if _DECLARED.search(agent):
        return True
    listed, on_device = _listed(), _DEVICE.match(agent)
    starts = listed.keys() & {"", *(agent[at : at + 3] for at in range(len(agent)))}
    return any(
        (sure or not on_device) and pattern.search(agent)
        for start in starts
        for pattern, sure in _compiled(start)
    )


@functools.cache
def _listed() -> dict[str, list[tuple[str, bool]]]:
    """Each pattern and whether it is beyond doubt, by its start, so that an agent tries few."""
    from crawleruseragents import CRAWLER_USER_AGENTS_DATA

    listed = defaultdict(list)
    for entry in CRAWLER_USER_AGENTS_DATA:
        pattern, tags = entry["pattern"], entry.get("tags", [])
        if _LIBRARIES not in tags:
            start = _LITERAL_START.match(pattern)
            sure = len(pattern.replace("\\", "")) >= _SHORTEST_SURE and _ALSO_APPS not in tags
            listed[start[1] if start else ""].append((pattern, sure))
    return listed


@functools.cache
def _compiled(start: str) -> list[tuple[re.Pattern[str], bool]]:
    return [(re.compile(pattern), sure) for pattern, sure in _listed()[start]]
