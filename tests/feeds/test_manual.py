import re

from scripts.harness import ROOT
from streamclust.ingest.messages import MessageReader
from streamclust.settings import load_settings


def test_the_examples_of_the_page_are_valid_settings(tmp_path):
    examples = re.findall(r"```toml\n(.*?)```", (ROOT / "docs/feeds.md").read_text(), re.DOTALL)
    topics = []
    for text in examples:
        (path := tmp_path / "example.toml").write_text(text)
        MessageReader(settings := load_settings({}, path))
        topics.append(settings.topic)
    assert topics == ["clicks", "admissions,orders,results", "his.public.movement"]
