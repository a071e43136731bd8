"""Which of the things that a log says before the time is the visitor."""

import re

from streamclust.columns.texts import Texts
from streamclust.ingest import columns
from streamclust.kernels import Bools

_ADDRESS = re.compile(
    r"(?:::ffff:)?(\d{1,3}(?:\.\d{1,3}){3})(:\d+)?"
    r"|\[([\da-f:.]+)\](:\d+)?"
    r"|((?=[\da-f]*:[\da-f]*:)(?:.*::|(?:[^:]+:){7})[\da-f:.]*)",
    re.IGNORECASE,
)
_PRIVATE = re.compile(r"10\.|127\.|192\.168\.|172\.(1[6-9]|2\d|3[01])\.|::1$|f[cd]..:|unix:")
# What syslog, Docker, Kubernetes or grep put in front.
_PREFIX = re.compile(r"(?:.*[\w\]]: |.*\| |.*\bstd(?:out|err) [FP] |\S*log[\w.-]*:(?=\d+\.))")
_USUAL = re.compile(r"(\d{1,3}(?:\.\d{1,3}){3})(?::\d+)?(?: - -)?")  # told quickly
_LONGEST = 1000


def client_address(text: str) -> str:
    """The first of a list such as X-Forwarded-For, a public one if any, without its port."""
    if usual := _USUAL.fullmatch(text):
        return usual[1]
    words = re.split(r"[,\s\"()+]+|%20", text[:_LONGEST])
    return _outermost(list(filter(None, map(_bare, words))))


def visitor(start: str) -> str:
    """From "ADDRESS - USER", or the same with a site, a port, proxies or a prefix in it."""
    if usual := _USUAL.fullmatch(start):
        return usual[1]
    start = start[-_LONGEST:]
    words = start[prefix.end() if (prefix := _PREFIX.match(start)) else 0 :].split()
    while len(words) > 3 and words[0] == "-":  # an empty forwarded address
        del words[0]
    words = words[: words.index("-", 1)] if "-" in words[1:] else words[: max(len(words) - 2, 1)]
    entries = " ".join(words).replace(", ", ",").split()
    found = [entry for entry in entries if client_address(entry)]
    if len(found) > 1 and re.fullmatch(r"[^,]*[\d\]]:(80|443|8080|8443)", found[0]):
        del found[0]  # the site, known by its address
    return _outermost(list(map(client_address, found)) or entries[-1:])


def are_public(addresses: Texts) -> Bools:
    return columns.present(addresses) & ~columns.matching(addresses, f"^(?:{_PRIVATE.pattern})")


def _outermost(addresses: list[str]) -> str:
    public = (address for address in addresses if not _PRIVATE.match(address))
    return next(public, addresses[0] if addresses else "")


def _bare(word: str) -> str:
    found = _ADDRESS.fullmatch(word)
    return (found[1] or found[3] or found[5]) if found else ""
