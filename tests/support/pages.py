"""A report's page in the browser, and the fixtures that open one.

PYTEST_DONT_REWRITE, since tests import it before they name it as a plugin.
"""

import json

import pytest
from bench import require
from browser import BROWSER, DRIVER, chromium
from selenium.webdriver import ActionChains


@pytest.fixture(scope="module")
def browser():
    require(BROWSER and DRIVER, "chromium and chromedriver")
    with chromium() as started:
        yield started


class Page:
    def __init__(self, browser, file):
        self.browser, self.address = browser, file.as_uri()
        browser.get(self.address)
        browser.execute_async_script("Promise.resolve(window.drawn).finally(arguments[0])")

    def all(self, selector):
        return self.browser.find_elements("css selector", selector)

    def texts(self, selector):
        return [each.get_attribute("textContent").strip() for each in self.all(selector)]

    def text(self, selector):
        return " ".join(self.texts(selector)[0].split())

    def of_chart(self, expression, selector=".chart"):
        return self.browser.execute_script(f"const chart = arguments[0]; return {expression}", self.all(selector)[0])

    def trace(self, name):
        return self.of_chart(f"chart.data.find(trace => trace.name === '{name}').y.map(y => y * chart.unit)")

    def ledger(self):
        cells = self.texts(".timeline[open] .ledger td")
        return {owner: size for owner, size in zip(cells[::2], cells[1::2], strict=True) if size != "–"}  # noqa: RUF001

    def press(self, action):
        self.all(f"[data-action={action}]")[0].click()

    def mouse_at(self, share):
        """That far along the first timeline."""
        area = self.all(".chart .nsewdrag")[0]
        self.browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", area)
        offset = round(area.size["width"] * (share - 0.5))
        return ActionChains(self.browser, duration=0).move_to_element_with_offset(area, offset, 0)

    def assert_quiet(self):
        events = [json.loads(entry["message"])["message"] for entry in self.browser.get_log("performance")]
        sent = [each["params"] for each in events if each["method"] == "Network.requestWillBeSent"]
        asked = {each["request"]["url"] for each in sent if each["documentURL"] == self.address}
        assert {url for url in asked if not url.startswith("data:")} == {self.address}
        assert self.browser.get_log("browser") == []
        assert self.all("img, a[href]:not(.js-plotly-plot .modebar a)") == []


@pytest.fixture
def show(browser):
    """Every page that a test opens must log nothing, ask for nothing, and have no element that a name made."""
    pages = []

    def opened(file):
        for page in pages[-1:]:
            page.assert_quiet()
        pages.append(Page(browser, file))
        return pages[-1]

    yield opened
    for page in pages[-1:]:
        page.assert_quiet()
