"""A stored recording, as `whyoom explain` reads it today."""

import functools
import io
import json
import tempfile
from dataclasses import dataclass
from pathlib import Path

import recordings
from bench import Result, marked_line
from cases import CASES

from whyoom.diagnose import engine
from whyoom.report.build.inputs import load
from whyoom.report.model import to_json
from whyoom.report.terminal.run import show


@dataclass
class Replay(Result):
    name: str
    fingerprint: str
    diagnosed: list  # the findings before they are worded

    @property
    def changes(self):
        return {change.lever: change for finding in self.diagnosed for change in finding.changes}

    @property
    def prediction(self):
        return self.report["prediction"]

    def marked(self, marker="# change this"):
        """The place in the case's script that has this comment."""
        script = [word for word in CASES[self.name].arguments if isinstance(word, Path)][0]  # noqa: RUF015
        return script.name, marked_line(script, marker)


def place(item):
    return Path(item["where"]["file"]).name, item["where"]["line"]


@functools.cache
def replay(name):
    with tempfile.TemporaryDirectory() as scratch:
        folder, fingerprint = recordings.unpack(name, Path(scratch))
        report, run = load(folder)
        diagnosed = engine.of_a_run(run)
    shown = io.TextIOWrapper(io.BytesIO(), encoding="utf-8")
    show(report, shown, more=False)
    return Replay(0, shown.buffer.getvalue().decode(), "", json.loads(to_json(report)), name, fingerprint, diagnosed)


def with_its_cure(name):
    return replay(name), replay(f"{name}.cured")
