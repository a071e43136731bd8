"""How records become events."""

from pydantic import BaseModel

from streamclust.settings.kinds import (
    Name,
    Names,
    setting,
)


class InputSettings(BaseModel):
    """Input"""

    key: Name = setting("key", "the field that says whose event it is")
    item: Name = setting("item", "the field that says what happened")
    time: Name = setting("ts", "the field that says when, as ISO 8601 or an epoch number")
    drop: Names = setting(
        [], "leave out items that match this regular expression, or a glob such as *.gif"
    )
