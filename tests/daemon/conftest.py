import pytest

from streamclust.daemon.context import Context
from streamclust.engine.engine import Engine
from streamclust.ingest.messages import MessageReader
from streamclust.ingest.pseudonyms import Pseudonyms
from streamclust.kafka.layout import Layout
from streamclust.kafka.outbox import Outbox
from streamclust.kafka.topics import Shape, Topics
from streamclust.settings import Settings
from streamclust.web.status import Status


@pytest.fixture
def instance():
    """Makes the context of a daemon with two partitions, which is connected to nothing."""

    def make(regrouped=False, **given):
        settings = Settings(**{"topic": "events", "name": "s", "gap": 100, "lateness": 0} | given)
        topics = Topics(settings)
        return Context(
            settings,
            Engine(settings, partitions=0),
            Status(settings),
            MessageReader(settings),
            Pseudonyms(settings),
            Outbox(settings),
            topics,
            dict.fromkeys(vars(topics).values(), Shape(2, 1)),
            Layout("events", 2, regrouped),
        )

    return make
