import json
import os
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path

import jsonschema
import pytest

ROOT = Path(__file__).parent.parent
JOBS = ROOT / "tests" / "jobs"
SCHEMA = ROOT / "docs" / "report.schema.json"
WHYOOM = [sys.executable, "-m", "whyoom"]
MIB = 1 << 20


def require(available, what):
    """In CI, whatever a test needs must be there."""
    if not available:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)


def marked_line(script, marker="# change this"):
    (number,) = [number for number, line in enumerate(script.read_text().splitlines(), 1) if marker in line]
    return number


@dataclass
class Result:
    status: int
    stdout: str
    stderr: str
    report: dict | None

    @property
    def outcome(self):
        return self.report["outcome"]

    @property
    def host(self):
        return self.report["pools"][0]

    @property
    def causes(self):
        return [finding["cause"] for finding in self.report["findings"]]

    @property
    def finding(self):
        assert self.report["findings"], self.stderr + self.stdout
        return self.report["findings"][0]

    def assert_accounted_for(self):
        assert abs(self.host["ledger"]["unexplained"]) <= 0.05 * self.host["peak_bytes"], self.host


class Bench:
    """A scratch folder in which to run jobs, with whyoom and without."""

    def __init__(self, folder):
        self.folder = folder
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        self.environment = {**os.environ, "PATH": path, "PYTHONPATH": str(JOBS), "OMP_NUM_THREADS": "1"}

    def script(self, text, name="job.py"):
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    def start(self, *command, env=None, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.PIPE, **options}
        environment = {**self.environment, **(env or {})}
        return subprocess.Popen(list(map(str, command)), cwd=self.folder, env=environment, text=True, **options)

    def finish(self, process, stdin=""):
        """Every report that a test sees is checked against the contract."""
        with process:
            try:
                stdout, stderr = process.communicate(stdin, timeout=400)
            finally:
                process.kill()
        file, report = self.folder / "report.json", None
        if file.exists():
            report = json.loads(file.read_text())
            file.unlink()
            jsonschema.validate(report, json.loads(SCHEMA.read_text()))
            assert all(sum(pool["ledger"].values()) == (pool["peak_bytes"] or 0) for pool in report["pools"])
            assert not any("fault of its own" in note for note in report["notes"]), report["notes"]
        return Result(process.returncode, stdout, stderr, report)

    def bare(self, *command, stdin="", **options):
        return self.finish(self.start(*command, **options), stdin)

    def run(self, *arguments, **options):
        return self.bare(*WHYOOM, "run", "--json", "report.json", *arguments, **options)

    def explain(self, *arguments, **options):
        return self.bare(*WHYOOM, "explain", "--json", "report.json", *arguments, **options)


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)
