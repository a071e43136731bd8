"""Where a service keeps each key's latest answer, and who may ask for it."""

from pathlib import Path

from streamclust.settings.conditions import Condition
from streamclust.settings.group import SettingsGroup
from streamclust.settings.kinds import setting

_TOKEN = Condition(
    lambda settings, _: settings.api_token or settings.api_token_file, "without an API token"
)


class LookupSettings(SettingsGroup):
    """Look-ups"""

    api_token_file: Path | None = setting(
        None, "answer look-ups that bring the token in this file, or STREAMCLUST_API_TOKEN"
    )
    advertise: str | None = setting(
        None,
        "the URL at which the other instances reach this one (default: by --host and --port)",
        only=[_TOKEN],
        pattern=r"^https?://([\w.-]+|\[[\w:]+\])(:\d{1,5})?/?$",
    )
    no_current: bool = setting(False, "do not keep each key's latest answer in NAME.current")
