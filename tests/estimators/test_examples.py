"""The examples in the docs run, and what they assert holds."""

import re

from scripts.harness import ROOT


def test_the_python_page_runs():
    page = ROOT / "docs" / "python.md"
    blocks = re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    assert len(blocks) >= 4
    exec(compile("\n".join(blocks), page, "exec"), {})
