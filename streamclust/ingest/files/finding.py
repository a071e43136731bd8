"""From what the user names, be it a file, a folder or a pattern, to files."""

import fnmatch
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import unquote

from streamclust import s3
from streamclust.errors import StreamclustError
from streamclust.ingest.files.content import STANDARD_INPUT, reading

_WILDCARD = re.compile(r"[*?[]")
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
# Such a table's folder also holds the files of rows that have been changed or deleted.
_TABLE_LOGS = {
    "Delta": re.compile(r"(^|/)_delta_log/"),
    "Hudi": re.compile(r"(^|/)\.hoodie/"),
    "Iceberg": re.compile(r"(^|/)metadata/[^/]*\.metadata\.json$"),
}


def find_files(named: Sequence[Path]) -> list[Path]:
    """In the order given, and within a folder or pattern by name, with part-2 before part-10."""
    files: dict[Path, None] = {}
    for path in (s3.S3Path(each) if s3.is_s3(each) else each for each in named):
        with reading(path):
            files |= dict.fromkeys([path] if _is_file(path) else _found_by(path))
    return list(files)


def would_find(named: Path, file: Path) -> bool:
    """Whether a file at this place would be among those of a folder or a pattern."""
    folder, pattern = _split(named)
    if not s3.is_s3(named):
        folder, file = folder.resolve(), file.resolve()
    return file.is_relative_to(folder) and _matches(file.parts[len(folder.parts) :], pattern)


def partition_values(path: Path) -> dict[str, str]:
    """The columns that Hive keeps in folders' names, as in day=2026-03-02/part-0.parquet."""
    pairs = (folder.partition("=") for folder in path.parent.parts)
    return {
        unquote(name): "" if value == _NO_VALUE else unquote(value)
        for name, equals, value in pairs
        if name and equals
    }


def _is_file(path: Path) -> bool:
    if s3.is_s3(path):
        return not _WILDCARD.search(str(path)) and s3.is_object(path)
    is_pattern = _WILDCARD.search(str(path)) and not path.exists()
    return path == STANDARD_INPUT or not (path.is_dir() or is_pattern)


def _found_by(path: Path) -> list[Path]:
    folder, pattern = _split(path)
    below = s3.objects_below(folder) if s3.is_s3(path) else _files_below(folder, pattern)
    files = []
    for file in below:
        steps = file.parts[len(folder.parts) :]
        for kind, log in _TABLE_LOGS.items() if not pattern else ():
            if log.search("/".join(steps)):
                raise ValueError(f"it holds a {kind} table: export its current rows as Parquet")
        if _matches(steps, pattern):
            files.append(file)
    if not files:
        raise StreamclustError(f"no file matches {path}" if pattern else f"{path} holds no files")
    return sorted(files, key=_natural_order)


def _split(path: Path) -> tuple[Path, tuple[str, ...]]:
    """The folder above the first wildcard, and the steps from there."""
    folder = path
    while _WILDCARD.search(str(folder)) and not folder.exists():
        folder = folder.parent
    return folder, path.parts[len(folder.parts) :]


def _files_below(folder: Path, pattern: tuple[str, ...]) -> Iterator[Path]:
    for entry in folder.iterdir():
        step = pattern[0] if pattern else "**"
        if entry.is_dir() and fnmatch.fnmatchcase(entry.name, step):
            if not (entry.is_symlink() and folder.resolve().is_relative_to(entry.resolve())):
                yield from _files_below(entry, () if step == "**" else pattern[1:])
        elif entry.is_file():
            yield entry


def _matches(steps: tuple[str, ...], pattern: tuple[str, ...]) -> bool:
    """** stands for any folders, and a pattern that ends at a folder takes all that is in it."""
    if not pattern:
        return not any(map(_is_bookkeeping, steps))
    if not steps or (_is_bookkeeping(steps[0]) and not _is_bookkeeping(pattern[0])):
        return False
    if pattern[0] == "**":
        return _matches(steps, pattern[1:]) or _matches(steps[1:], pattern)
    return fnmatch.fnmatchcase(steps[0], pattern[0]) and _matches(steps[1:], pattern[1:])


def _is_bookkeeping(name: str) -> bool:
    """Such as _SUCCESS, _temporary and .part-0.crc, which Spark and Hive pass over too."""
    return name[0] == "." or (name[0] == "_" and "=" not in name) or name.endswith("_$folder$")


def _natural_order(path: Path) -> list[str]:
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(20), part) for part in path.parts]
