"""The page as someone reads it: the whole need, a leak between steps, taps and keys, and what files leave unsaid."""

import pickle
import re

import pytest
from bench import MIB, Bench
from messages import torch, traceback
from selenium.webdriver import Keys
from torch_snapshots import Allocator, stack

from whyoom.base.units import format_size, parse_size

pytest_plugins = ["pages"]

TOO_LARGE = """
    import torch
    from torch import nn
    with torch.device("cuda"):
        blocks = [nn.Sequential(nn.Linear(1024, 4096), nn.GELU(), nn.Linear(4096, 1024)) for _ in range(12)]
        model = nn.Sequential(nn.Sequential(*blocks), nn.Linear(1024, 50_000))
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        for _ in range(2):
            nn.functional.cross_entropy(model(torch.ones(65_536, 1024)), torch.ones(65_536).long()).backward()
            optimizer.step()
"""
LEAKS = """
    import time, torch
    with torch.device("cuda"):
        model, kept = torch.nn.Linear(1024, 1024), []
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        time.sleep(8)
        for _ in range(200):
            output = model(torch.ones(4096, 1024))
            output.mean().backward()
            optimizer.step()
            kept.append(output.detach())
"""
LEAK = 16 * MIB  # in each step


def page_of(folder, source):
    bench = Bench(folder)
    return folder / "page.html", bench.predict("t4", bench.script(source), options=["--html", "page.html"])


@pytest.fixture(scope="module")
def leaking(tmp_path_factory):
    return page_of(tmp_path_factory.mktemp("leaking"), LEAKS)[0]


def view(page):
    return page.of_chart("chart.layout.xaxis.range")


def sizes_in(text):
    return [parse_size(size) for size in re.findall(r"[\d.]+ [KMG]iB", text)]


@pytest.mark.slow
def test_a_job_that_does_not_fit_is_broken_down_by_its_whole_need(show, tmp_path):
    file, result = page_of(tmp_path, TOO_LARGE)
    page, needs = show(file), result.report["prediction"]["needs_bytes"]
    rows = zip(page.texts(".module .name"), page.texts(".module .size"), strict=True)
    blocks = [parse_size(size) for name, size in rows if re.match(r"model\[0\]\[\d+\] ", name)]

    assert sum(sizes_in(" ".join(page.texts(".whole-need .size")))) == pytest.approx(needs, rel=0.01)
    assert len(blocks) == 12 and max(blocks) < min(blocks) * 1.05
    assert "65536×50000" in page.text("section.lines")
    (finding,) = [each for each in result.report["findings"] if each["cause"] == "activations-too-large"]
    *parts, total, _ = sizes_in(finding["summary"] + finding["evidence"][0])
    assert sum(parts) == pytest.approx(total, rel=0.01)
    assert format_size(total) in page.text(".verdict") and format_size(total) in page.text(".whole-need h3")


@pytest.mark.slow
def test_a_leak_keeps_its_owner_between_looks(show, leaking):
    page = show(leaking)
    timeline = page.of_chart("DATA.timelines[0]")
    starts = zip(timeline["kinds"], timeline["whens"], timeline["owners"]["held"], strict=True)
    held = {int(re.findall(r"\d+", when)[0]): size for kind, when, size in starts if kind == "floor" and "step" in when}

    assert len(held) > 150
    assert all(size == pytest.approx((step - 1) * LEAK, abs=4 * LEAK) for step, size in held.items())


def test_the_first_view_is_of_the_work(show, leaking):
    page = show(leaking)
    (start, end), began = view(page), page.of_chart("DATA.timelines[0].passes[0][0]")

    assert 0 < began - start < (end - start) / 5
    page.press("whole")
    assert began - view(page)[0] > 5


def test_each_tap_shows_its_own_moment(show, browser, leaking):
    browser.execute_cdp_cmd("Emulation.setTouchEmulationEnabled", {"enabled": True})
    try:
        page = show(leaking)
        page.mouse_at(0)  # scrolls to the chart
        area, (start, end) = page.of_chart("chart.querySelector('.nsewdrag').getBoundingClientRect()"), view(page)
        for share in (0.3, 0.9, 0.6):
            finger = {"x": area["left"] + area["width"] * share, "y": area["top"] + area["height"] / 2}
            browser.execute_cdp_cmd("Input.dispatchTouchEvent", {"type": "touchStart", "touchPoints": [finger]})
            browser.execute_cdp_cmd("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
            shown = float(re.findall(r"([\d.]+) s", page.text(".when"))[0])

            assert (shown - start) / (end - start) == pytest.approx(share, abs=0.12)
    finally:
        browser.execute_cdp_cmd("Emulation.setTouchEmulationEnabled", {"enabled": False})


def test_after_a_drag_the_buttons_zoom_where_the_view_is(show, leaking):
    page = show(leaking)
    page.mouse_at(0.3).click_and_hold().move_by_offset(40, 0).move_by_offset(60, 0).release().perform()
    start, end = view(page)
    page.press("in")
    low, high = view(page)

    assert start < low < high < end
    page.press("out")
    assert view(page) == pytest.approx([start, end])


def test_a_step_is_reached_by_its_number_and_its_neighbours_by_keys(show, leaking):
    page = show(leaking)
    page.all(".go input")[0].send_keys("57", Keys.ENTER)
    assert " 57," in page.text(".when")

    page.all(".chart")[0].send_keys(Keys.PAGE_DOWN, Keys.PAGE_DOWN, Keys.PAGE_UP)
    assert " 58," in page.text(".when")
    assert "step 58" in page.texts(".chart .annotation-text")


@pytest.mark.slow
@pytest.mark.parametrize(("job", "tone"), [("", "good"), ("torch.optim.SGD([x], 0.1)", "verdict")])
def test_only_a_plain_fit_is_green(show, tmp_path, job, tone):
    page = show(page_of(tmp_path, f"import torch; x = torch.ones(1 << 20, device='cuda'); {job}")[0])

    assert page.all("header.verdict")[0].get_attribute("class").split()[-1] == tone


def test_a_log_has_its_own_names_for_owners_and_the_frames_that_tell(show, bench):
    library = "/env/site-packages/torch"
    frames = traceback(
        ("train.py", 80, "<module>", "main()"),
        ("train.py", 46, "main", "optimizer.step()"),
        (f"{library}/utils/_contextlib.py", 116, "decorate", "return function()"),
        (f"{library}/optim/adam.py", 180, "_init_group", "state = zeros_like(p)"),
    )
    bench.explain("--html", "page.html", bench.script(frames + torch(), "job.log"))
    page = show(bench.folder / "page.html")

    assert page.texts(".frames span[title]") == [
        "train.py:80 in <module>",
        "train.py:46 in main",
        "adam.py:180 in _init_group",
    ]
    assert page.texts(".row .name")[0] == "live"


def test_what_is_older_than_a_snapshots_trace_is_called_so(show, bench, said):
    allocator = Allocator()
    allocator.take(400 * MIB, [])
    allocator.begin()
    allocator.free(allocator.take(100 * MIB, stack(2)))
    (bench.folder / "trace.pickle").write_bytes(pickle.dumps(allocator.snapshot()))
    bench.explain("--html", "page.html", "trace.pickle")

    said(show(bench.folder / "page.html").text(".lines .entry"))
