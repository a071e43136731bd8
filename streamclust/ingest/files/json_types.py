"""The DuckDB type to parse JSON as, so that it keeps only the fields that are wanted."""

from typing import NamedTuple

from streamclust.ingest.files.database import literal

Steps = tuple[str, ...]


class Projection(NamedTuple):
    """A type to parse as, and how to get each wanted path out of it."""

    type: str
    texts: dict[Steps, str]  # the SQL for each path


def spellings(field: str) -> list[Steps]:
    """A name with a dot in it is first looked up as it is, and then as a path."""
    return list(dict.fromkeys([(field,), tuple(field.split("."))]))


def projection(paths: list[Steps], value: str) -> Projection:
    """For these paths within the SQL `value`. What a struct cannot hold is parsed again as JSON."""
    if not any(paths):
        return Projection("VARCHAR", {(): value})
    names = list(dict.fromkeys(path[0] for path in paths if path))
    differ_by_case = len({name.lower() for name in names}) < len(names)
    if () in paths or differ_by_case or any(not name or name.isdecimal() for name in names):
        texts = {path: f"json_extract_string({value}, {pointer(path)})" for path in paths}
        return Projection("JSON", texts)
    members, texts = [], {}
    for name in names:
        quoted = '"' + name.replace('"', '""') + '"'
        inner = projection([path[1:] for path in paths if path[0] == name], f"({value}).{quoted}")
        members.append(f"{quoted} {inner.type}")
        texts |= {(name, *path): text for path, text in inner.texts.items()}
    return Projection(f"STRUCT({', '.join(members)})", texts)


def pointer(path: Steps) -> str:
    steps = ("/" + step.replace("~", "~0").replace("/", "~1") for step in path)
    return literal("".join(steps) or "$")
