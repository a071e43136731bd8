"""The file that `erase --save-list` writes and `--erased` reads.

Its heading has the fingerprint of the key secret. Each other line is a hash in hexadecimal, and the
time in microseconds up to which it applies. Lists can be joined end to end.
"""

import os
import re
from pathlib import Path
from typing import Any

HEADING = "# streamclust erasures, key secret "
NO_SECRET = "none"
ENTRY = re.compile(r"^([0-9a-f]{16}) (\d{1,18})$", re.MULTILINE)


def read_list(value: Any) -> Any:
    """Validates the setting: a path becomes the file's text, which Spark's executors need too."""
    if not isinstance(value, str | os.PathLike) or str(value).startswith(HEADING):
        return value
    try:
        text = Path(value).expanduser().read_text("ascii", "replace")
    except OSError as error:
        raise ValueError(f"cannot read {value}: {error.strerror}") from None
    heading, *lines = text.split("\n")
    if not heading.startswith(HEADING):
        raise ValueError(f"{value} is not a list from streamclust erase --save-list")
    for number, line in enumerate(lines, 2):
        if line not in ("", heading) and not ENTRY.fullmatch(line):
            raise ValueError(f"line {number} of {value} is damaged, or under another key secret")
    return text


def fingerprint_in(text: str) -> str | None:
    found = text.partition("\n")[0].removeprefix(HEADING)
    return None if found == NO_SECRET else found
