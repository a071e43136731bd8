"""Reading what is in deploy/."""

import shutil
import subprocess

import orjson

from scripts.harness import ROOT
from tests.support import leave_out

DEPLOY = ROOT / "deploy"


def tool(name):
    return shutil.which(name) or leave_out(f"{name} is not installed")


def read_yaml(path):
    # Both of the programs that go by the name yq understand this.
    return orjson.loads(subprocess.check_output([tool("yq"), "-r", "@json", DEPLOY / path]))


def compose_environment(service):
    return read_yaml("compose.yaml")["services"][service]["environment"]
