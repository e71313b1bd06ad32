import io
import os
import pty

import pytest
from bench import ROOT, SCHEMA, WHYOOM

from whyoom.diagnose.catalogue import catalogue
from whyoom.report import reference
from whyoom.report.model import Failure, Finding, Outcome, Pool, Report, Where, json_schema
from whyoom.report.terminal.run import show

GIB = 1 << 30


def report(holder="losses"):
    ledger = {"activations": 6 * GIB, "parameters": 2 * GIB - (30 << 20), "code": 29 << 20, "unexplained": 1 << 20}
    failure = Failure("host", None, 8 * GIB, 0, None, None, ledger, None)
    summary = "Ran out of host memory (8.00 GiB) in evaluation, after step 212."
    finding = Finding(
        *("eval-with-grad", "waste", "measured", "host", 5 * GIB),
        Where("/elsewhere/train.py", 46, "losses.append(model(x))"),
        holder,
        f"{holder}, a list of 37, in validate()",
        f"Evaluation records gradients, and `{holder}` keeps every batch's graph.",
        ["6.00 GiB saved in 37 batches", "no backward pass went through them"],
        "run this under `with torch.no_grad():`",
    )
    outcome = Outcome("out_of_memory", 137, "SIGKILL", "host", "measured", failure, 212, 9.0, summary)
    pools = [Pool("host", "node", 8 * GIB, 8 * GIB, None, None, ledger)]
    return Report(1, ["python"], ".whyoom/my train", outcome, pools, [finding], [], [])


def shown(report, encoding="utf-8"):
    stream = io.TextIOWrapper(io.BytesIO(), encoding)
    show(report, stream, more=True)
    return stream.buffer.getvalue().decode(encoding)


def test_the_cause_comes_first_and_fits_a_screen(said):
    said(shown(report()))


def test_names_from_the_job_stay_text():
    text = shown(report(holder="[red]a\x1b[2J\nb"))

    assert "`[red]a?[2J?b`" in text
    assert "\x1b" not in text


def test_an_ascii_stream_gets_ascii_bars():
    assert "6.00 GiB  ########" in shown(report(), "ascii")


@pytest.mark.parametrize(("no_color", "styled"), [("", True), ("1", False)])
def test_a_terminal_gets_colour_unless_no_color_is_set(bench, no_color, styled):
    screen, device = pty.openpty()
    bench.bare(*WHYOOM, "run", "sleep", "0.2", stderr=device, env={"NO_COLOR": no_color, "TERM": "xterm"})
    output = os.read(screen, 1 << 16)
    os.close(screen), os.close(device)

    assert b"host" in output
    assert (b"\x1b[" in output) == styled


def test_the_published_schema_is_current():
    assert SCHEMA.read_text() == json_schema(), "run `make schema`"


def test_the_reference_of_causes_is_current():
    assert (ROOT / "docs" / "cause-reference.md").read_text() == reference.markdown(), "run `make reference`"


def test_every_cause_is_listed_and_explained(bench, said):
    listing = bench.bare(*WHYOOM, "causes", env={"PYTHONOPTIMIZE": "2"}).stdout
    for entry in catalogue():
        assert f"  {entry.name} " in listing
    said(bench.bare(*WHYOOM, "causes", "graph-retained").stdout)


def test_a_mistyped_cause_gets_the_nearest_name(bench, said):
    result = bench.bare(*WHYOOM, "causes", "fragmentaton")

    assert (result.status, result.stdout) == (2, "")
    said(result.stderr)
