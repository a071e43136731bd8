import os
import shutil

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By

from tests.support import leave_out

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --disable-dev-shm-usage"
)


class Browser(webdriver.Chrome):
    def all(self, selector):
        return self.find_elements(By.CSS_SELECTOR, selector)

    def each(self, selector, expression="node.innerText"):
        """Read in one go, as the live page may redraw at any moment."""
        script = f"return [...document.querySelectorAll(arguments[0])].map(node => {expression})"
        return self.execute_script(script, selector)

    def fetched(self):
        entries = "performance.getEntriesByType('resource')"
        return set(self.execute_script(f"return {entries}.map(entry => entry.name)"))

    def emulate(self, width, scheme):
        size = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        self.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})


@pytest.fixture(scope="session")
def chromium():
    program, driver = map(shutil.which, ("chromium", "chromedriver"))
    if not (program and driver):
        leave_out("the pages are tested in chromium, with chromedriver, and one is not installed")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    for flag in FLAGS.split() + ["--no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(flag)
    with Browser(options, webdriver.ChromeService(driver)) as browser:
        yield browser


@pytest.fixture
def browser(chromium):
    chromium.emulate(1200, "light")
    yield chromium
    chromium.get("about:blank")
    chromium.get_log("browser")
