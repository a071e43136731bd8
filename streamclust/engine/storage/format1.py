"""What format 1 stored differently, read into today's shapes."""

import orjson

from streamclust.columns.texts import Texts


def attribute_columns(objects: Texts, names: list[str]) -> dict[str, Texts]:
    """An event's attributes were one JSON object of those that were not empty."""
    read = [orjson.loads(text or b"{}") for text in objects.to_bytes()]
    return {name: Texts.of(each.get(name, "") for each in read) for name in names}
