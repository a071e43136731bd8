"""Reports of one run that was made in different ways."""

import re

import orjson


def findings(page):
    """All of a report's data but the names of its input and settings."""
    data = orjson.loads(re.search(rb'id="data">(.*?)</script>', page)[1])
    return orjson.dumps(data | {"input": None, "settings": None})
