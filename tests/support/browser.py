"""Headless Chromium, for the tests of the HTML report and for its benchmark."""

import os
import shutil

from selenium import webdriver

BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
DRIVER = shutil.which("chromedriver")
_QUIET = ("background-networking", "component-update", "sync", "quic", "gpu", "dev-shm-usage")


def chromium():
    """It is given both programs, so that Selenium looks for none on the network."""
    assert BROWSER and DRIVER, "needs chromium and chromedriver on PATH"
    options = webdriver.ChromeOptions()
    options.binary_location = BROWSER
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    for flag in ("headless", "no-first-run", "window-size=1366,900", *(f"disable-{name}" for name in _QUIET)):
        options.add_argument(f"--{flag}")
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    return webdriver.Chrome(options, webdriver.ChromeService(DRIVER))
