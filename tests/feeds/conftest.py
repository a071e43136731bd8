import os
import shutil
import subprocess

import pytest

from scripts.harness import ROOT
from tests.feeds.servers import Gateway
from tests.kafka.conftest import service_of, shop  # noqa: F401
from tests.support import leave_out


@pytest.fixture(scope="session")
def registry(tmp_path_factory):
    """The URL of a real schema registry."""
    if not (shutil.which("java") and shutil.which("mvn")):
        leave_out("the schema registry needs Java and Maven")
    environment = os.environ | {"REGISTRY_DIR": str(tmp_path_factory.mktemp("registry"))}
    script = ROOT / "scripts" / "registry"
    try:
        yield subprocess.check_output([script, "start"], env=environment, text=True).strip()
    finally:
        subprocess.run([script, "stop"], env=environment, check=True)


@pytest.fixture
def gateway(registry):
    with Gateway(registry) as running:
        yield running
