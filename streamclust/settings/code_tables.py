"""Tables from a code to its name or its class, as `--labels` and `--groups` give them."""

import csv
import gzip
import os
import re
import unicodedata
import zlib
from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import orjson

CodeTable = dict[str, str]

# Headings, the likeliest first. Without any, the first two columns are taken.
_CODES = "item", "itemid", "code", "icd_code", "concept_id", "loinc_num", "id"
LABELS = "label", "name", "display", "long_title", "concept_name", "description", "title"
GROUPS = "group", "class", "category"
_DELIMITERS = ",\t;"
_MOST_TITLE_LINES = 50
_MOST_GROUP_BYTES = 500_000  # a service keeps its settings in one message


def read_code_table(headings: tuple[str, ...]) -> Callable[[Any], Any]:
    """Validates a setting: a path becomes the table in that file, and a table stays one."""

    def read(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {_plain(code): _plain(text) for code, text in value.items()}
        if not isinstance(value, str | os.PathLike):
            return value
        path = Path(value).expanduser()
        try:
            data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
            lines = data.decode("utf-8-sig").splitlines(keepends=True)
            top = _header_line(lines, headings)
            delimiter = csv.Sniffer().sniff("".join(lines[top : top + 1]), _DELIMITERS).delimiter
            return _table(list(csv.reader(lines[top:], delimiter=delimiter)), headings, top)
        except OSError as error:
            raise ValueError(f"cannot read {path}: {error.strerror or error}") from None
        except (UnicodeDecodeError, csv.Error, EOFError, zlib.error):
            raise ValueError(f"{path} is not CSV in UTF-8 with two columns or more") from None

    return read


def small_enough(groups: CodeTable | None) -> CodeTable | None:
    if (size := len(orjson.dumps(groups))) > _MOST_GROUP_BYTES:
        raise ValueError(f"the table takes {size:,} bytes, and {_MOST_GROUP_BYTES:,} is the most")
    return groups or None


def looked_up(item: str, table: Mapping[str, str]) -> str:
    """The whole item's entry; or else the item with each of its parts looked up, as in lab:5080."""
    return table.get(item) or ":".join(table.get(part) or part for part in item.split(":"))


def relabelled(
    items: list[str], given: Mapping[str, str] | None, fed: Mapping[str, str]
) -> list[str]:
    """By `--labels`, and else by the names that the feed gave."""
    found = ((item, looked_up(item, given or {})) for item in items if given or fed)
    return readable(
        items, {item: fed.get(item, item) if name == item else name for item, name in found}
    )


def readable(items: list[str], labels: Mapping[str, str]) -> list[str]:
    """Items that would look the same keep their codes beside their labels."""
    if not labels:
        return items
    names = [labels.get(item, item) for item in items]
    times = Counter(names)
    return [
        name if times[name] == 1 or name == item else f"{name} ({item})"
        for item, name in zip(items, names, strict=True)
    ]


def _header_line(lines: list[str], headings: tuple[str, ...]) -> int:
    """The first that names both columns, as it may be below a title; or else the very first."""
    for number, line in enumerate(lines[:_MOST_TITLE_LINES]):
        cells = {cell.strip().strip('"').lower() for cell in re.split(f"[{_DELIMITERS}]", line)}
        if cells.intersection(_CODES) and cells.intersection(headings):
            return number
    return 0


def _table(rows: list[list[str]], headings: tuple[str, ...], skipped: int) -> dict[str, str]:
    header = [cell.strip().lower() for cell in rows[0]]
    code = next((header.index(name) for name in _CODES if name in header), None)
    text = next((header.index(name) for name in headings if name in header), None)
    first = int(code is not None or text is not None)
    code = int(text == 0) if code is None else code
    text = int(code != 1) if text is None else text
    table: dict[str, str] = {}
    for line, row in enumerate(rows[first:], skipped + first + 1):
        if not "".join(row).strip():
            continue
        if len(row) <= max(code, text):
            raise ValueError(f"row {line} has too few columns")
        key, entry = _plain(row[code]), _plain(row[text])
        # Of two labels either will do, but two classes would cluster differently.
        if key and entry and table.setdefault(key, entry) != entry and headings == GROUPS:
            raise ValueError(f"row {line} puts {key!r} in a second group")
    if not table:
        raise ValueError("the file has no row with both a code and its entry")
    return table


def _plain(value: Any) -> str:
    return unicodedata.normalize("NFC", str(value)).strip()
