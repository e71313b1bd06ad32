"""Passes that are all alike are left to the native part, and the recording is as if Python had seen each."""

import pytest
from bench import GIB, JOBS, cuda_python

from whyoom.ledger.run import Run
from whyoom.record import reader
from whyoom.record.events import Look

JOB, LATE = JOBS / "routine.py", 700
EVERY_PASS = ["--steps", 10**6]  # Python must then count them itself
EVENTS = ["long-batch", "in-forward", "in-backward", "in-step", "validation", "inference", "error", "leak"]
IN_CI = [("long-batch", "cuda"), ("in-backward", "cpu"), ("validation", "cpu"), ("error", "cpu")]


def observe(bench, event, device, *options):
    result = bench.run(*options, cuda_python() if device == "cuda" else "python", JOB, event, device)
    (folder,) = reader.runs_in(bench.folder / result.report["recording"])
    (process,) = [each for each in Run(reader.read(folder)).processes if each.passes]
    return result, process


def facts_of(each):
    return each.step, each.training, each.graph, each.backward, each.input_shape, each.output_shape


def position_of(event):
    return event.tick, event.step, event.stage


@pytest.mark.parametrize(
    ("event", "device"),
    [
        pytest.param(event, device, marks=() if (event, device) in IN_CI else pytest.mark.slow)
        for event in EVENTS
        for device in ("cpu", "cuda")
    ],
)
def test_what_happens_late_is_recorded_as_if_python_had_seen_every_pass(bench, tmp_path, event, device):
    if device == "cuda":
        bench.install_cards(tmp_path, 4 * GIB)
    (native, skipped), (python, whole) = observe(bench, event, device), observe(bench, event, device, *EVERY_PASS)

    assert (native.printed["behind"] > 10, python.printed["behind"]) == (True, 0)
    assert (native.causes, native.outcome["steps"]) == (python.causes, python.outcome["steps"])
    first, second = ({each.tick: facts_of(each) for each in process.passes} for process in (skipped, whole))
    assert max(first) == max(second)
    assert {tick: first[tick] for tick in first if tick in second} == {t: second[t] for t in second if t in first}
    assert (LATE + 1 in first) >= (event in EVENTS[:4])
    ends = [process.exit for process in (skipped, whole)]
    assert len({(*position_of(end), end.batches) for end in ends}) == 1
    if event.startswith("in-"):
        looks = [
            {position_of(each) for each in process.events.all(Look) if each.tick == LATE + 1}
            for process in (skipped, whole)
        ]
        assert looks[0] == looks[1]
