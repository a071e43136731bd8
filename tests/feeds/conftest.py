import shutil

import pytest

from scripts.harness import schema_registry
from tests.feeds.servers import Gateway
from tests.kafka.conftest import service_of, shop  # noqa: F401
from tests.support import leave_out


@pytest.fixture(scope="session")
def registry(tmp_path_factory):
    """The URL of a real schema registry."""
    if not (shutil.which("java") and shutil.which("mvn")):
        leave_out("the schema registry needs Java and Maven")
    with schema_registry(tmp_path_factory.mktemp("registry")) as url:
        yield url


@pytest.fixture
def gateway(registry):
    with Gateway(registry) as running:
        yield running
