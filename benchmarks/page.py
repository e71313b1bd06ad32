"""The size of the HTML report of a million steps, and how long Chromium takes to draw it.

The job is this file too: a tiny model, with one spike in a single step halfway. Recording it takes minutes, so a
folder may be named, in which the recording is kept and used again.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

STEPS, SPIKE_STEP, SPIKE_BYTES = 1_000_000, 500_000, 512 << 20
MOST_BYTES, MOST_SECONDS, LOADS = 10_000_000, 2.0, 5
WHYOOM = [sys.executable, "-m", "whyoom"]
DRAWN = """
const done = arguments[0];
window.drawn.then(() => requestAnimationFrame(() => setTimeout(() => done(performance.now() / 1000))));
"""
HIGHEST = """
const chart = document.querySelector(".timeline .chart");
return Math.max(...chart.data.find(trace => trace.name === "total").y) * chart.unit;
"""


def train() -> None:
    import torch

    torch.set_num_threads(1)
    model, batch = torch.nn.Linear(4, 1, bias=False), torch.ones(4)
    for step in range(STEPS):
        if step == SPIKE_STEP:
            torch.ones(SPIKE_BYTES, dtype=torch.uint8)
        model(batch).backward()
        model.weight.data.sub_(model.weight.grad, alpha=1e-9)
        model.weight.grad = None


def draw(page: Path) -> tuple[float, float]:
    """Seconds from the start of navigation to the frame after the last chart, and the highest total that is drawn."""
    sys.path.insert(0, str(Path(__file__).parent.parent / "tests" / "support"))
    from browser import chromium

    with chromium() as browser:  # a new one each time, so that no compiled script is cached
        browser.get(page.as_uri())
        return browser.execute_async_script(DRAWN), browser.execute_script(HIGHEST)


def main(recording: Path, scratch: Path) -> None:
    if not recording.exists():
        subprocess.run([*WHYOOM, "run", "--out", recording, "--", sys.executable, __file__, "--train"], check=True)
    page, report_file, start = scratch / "page.html", scratch / "report.json", time.perf_counter()
    subprocess.run([*WHYOOM, "explain", "--html", page, "--json", report_file, recording], check=True)
    making, report = time.perf_counter() - start, json.loads(report_file.read_text())
    seconds, heights = zip(*(draw(page) for _ in range(LOADS)), strict=True)
    size, peak = page.stat().st_size, report["pools"][0]["peak_bytes"]
    print(f"\n{report['outcome']['steps']:,} steps in {report['outcome']['seconds']:.0f} s")
    print(f"page: {size / 1e6:.2f} MB, made in {making:.1f} s")
    print(f"drawn in {statistics.median(seconds):.2f} s (median of {LOADS}; the slowest {max(seconds):.2f} s)")
    print(f"peak: {peak:,} bytes in the report, {round(min(heights)):,} on the chart")
    if peak < SPIKE_BYTES or round(min(heights)) != peak:
        sys.exit("the peak was lost")
    if size > MOST_BYTES or statistics.median(seconds) > MOST_SECONDS:
        sys.exit("the page is too large or too slow")


if __name__ == "__main__":
    if sys.argv[1:] == ["--train"]:
        train()
    else:
        with tempfile.TemporaryDirectory() as folder:
            main(Path(*sys.argv[1:2] or [folder, "recording"]), Path(folder))
