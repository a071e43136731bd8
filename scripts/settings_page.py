"""Write docs/settings.md from the settings themselves: `python -m scripts.settings_page`."""

import inspect
from pathlib import Path

from pydantic import BaseModel

from streamclust.settings import Settings
from streamclust.settings.fields import default_of

PAGE = Path(__file__).parents[1] / "docs" / "settings.md"
INTRODUCTION = """# Settings

A setting such as `max_open` can be the flag `--max-open`, the variable `STREAMCLUST_MAX_OPEN`, or a
line in the TOML file that `--config` names; [config/](../config) has examples. Flags win over
variables, variables over the file, and the file over a preset. An unknown setting is an error,
and so is a flag of one value that is given twice with different values.

A setting that has no effect where it is given gets a warning that names it and the reason, such as
`--eps does not apply to bottleneck`. The command goes on, so one file can serve several commands.
In Python, `Engine` gives the same warnings through `warnings`. A preset's settings get none.

Durations are like `90s`, `30m`, `12h` or `7d`; a bare number is seconds. For a list, repeat the
flag, or write JSON in the variable. `streamclust COMMAND --help` lists a command's usual settings,
and `--help-all` all of them.
"""


def page() -> str:
    sections: dict[str, list[str]] = {}
    groups = [group for group in Settings.__mro__[1:] if issubclass(group, BaseModel)]
    for name, field in Settings.model_fields.items():
        group = [group for group in groups if name in group.model_fields][-1]
        default = default_of(name) and f"`{default_of(name)}`"
        text = (field.description or "").replace("|", "\\|").replace("*", "\\*")
        sections.setdefault(str(inspect.getdoc(group)), []).append(
            f"| `{name}` | {default} | {text} |"
        )
    head = "| setting | default | meaning |\n|---|---|---|"
    tables = (
        "\n".join([f"\n## {title}\n", head, *rows, ""])
        for title, rows in reversed(sections.items())
    )
    return INTRODUCTION + "".join(tables)


if __name__ == "__main__":
    PAGE.write_text(page())
