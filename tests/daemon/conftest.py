import pytest

from streamclust.daemon.context import Context
from streamclust.engine.engine import Engine
from streamclust.ingest.pseudonyms import Pseudonyms
from streamclust.kafka.layout import Layout
from streamclust.kafka.topics import Shape, Topics
from streamclust.settings import Settings
from streamclust.settings.conditions import Use
from streamclust.web.status import Status


@pytest.fixture
def instance():
    """Makes the context of a daemon with two partitions, which is connected to nothing."""

    def make(regrouped=False, **given):
        settings = Settings(**{"topic": "events", "name": "s", "gap": 100, "lateness": 0} | given)
        settings.put_to(Use("run", Settings.model_fields, None))
        topics = Topics(settings)
        return Context(
            settings,
            Engine(settings, partitions=0),
            Status(settings),
            Pseudonyms(settings),
            topics,
            dict.fromkeys([topics.events, *topics.written], Shape(2, 1)),
            Layout(2, 2, regrouped),
        )

    return make
