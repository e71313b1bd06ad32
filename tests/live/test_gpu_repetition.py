"""A trial on a virtual card ends once its memory repeats, after its trainer has evaluated and saved."""

import json
import sys

import pytest
from bench import GIB, JOBS, TWO_RANKS, WHYOOM, cuda_python

ENDLESS = JOBS / "cuda" / "endless.py"


def with_trials_of(seconds):
    """whyoom with less than its two minutes, which `--for` cannot give."""
    program = f"import whyoom.trial.spec as spec; spec.SECONDS = {seconds}; from whyoom.cli import main; main()"
    return [sys.executable, "-c", program]


def answer_of(bench, verb, *arguments):
    result = bench.bare(*WHYOOM, verb, "--gpu", "t4", "--json", "answer.json", *arguments)
    assert (bench.folder / "answer.json").exists(), result.stderr
    return json.loads((bench.folder / "answer.json").read_text())


def test_a_loop_with_no_end_is_stopped_and_gets_no_verdict(bench):
    result = bench.predict("t4", ENDLESS, "forever")

    assert (result.status, result.outcome["status"], result.outcome["stopped_by"]) == (0, "stopped", "repetition")
    assert result.report["prediction"]["verdict"] == "unknown"
    assert result.outcome["summary"].startswith("Prediction: within t4")
    assert any("--for" in note for note in result.report["notes"])


@pytest.mark.slow
def test_a_duration_is_used_up(bench):
    assert bench.predict("t4", ENDLESS, "forever", options=["--for", "25s"]).outcome["stopped_by"] == "time"


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["leaks", "leaks_on_the_host", "varies"])
def test_memory_that_does_not_repeat_gets_all_of_the_time(kind, bench):
    result = bench.bare(
        *with_trials_of(30), "run", "--gpu", "t4", "--json", "report.json", cuda_python(), ENDLESS, kind
    )

    assert result.outcome["stopped_by"] == "time"


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "verdict"), [("ends", "fits"), ("spikes_late", "does_not_fit")])
def test_what_comes_within_the_time_keeps_its_verdict(kind, verdict, bench):
    assert bench.predict("t4", ENDLESS, kind).report["prediction"]["verdict"] == verdict


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["trainer", "lightning"])
@pytest.mark.parametrize("launcher", [[], TWO_RANKS], ids=["alone", "ranks"])
def test_a_trainer_evaluates_and_saves_ahead_of_time(kind, launcher, bench):
    result = bench.predict("t4:2" if launcher else "t4", *launcher, ENDLESS, kind)

    assert result.outcome["stopped_by"] == "repetition"
    assert "(loading, training, evaluation)" in result.outcome["summary"]
    assert "saved" in result.stdout
    assert not list(bench.folder.rglob("*.ckpt")) + list(bench.folder.rglob("checkpoint-*"))


@pytest.mark.slow
def test_a_trainer_whose_batches_vary_evaluates_late_and_goes_on(bench):
    job = [cuda_python(), ENDLESS, "trainer", "--ragged"]
    result = bench.bare(*with_trials_of(45), "run", "--gpu", "t4", "--json", "report.json", *job)

    assert result.outcome["stopped_by"] == "time"
    assert "(loading, training, evaluation)" in result.outcome["summary"]


@pytest.mark.slow
def test_an_evaluation_that_is_too_large_is_found_with_its_need_and_no_plan_hides_it(bench):
    fit = answer_of(bench, "fit", cuda_python(), ENDLESS, "trainer", "--large-evaluation")
    before = fit["before"]

    assert before["prediction"]["verdict"] == "does_not_fit"
    assert "in evaluation" in before["outcome"]["summary"]
    assert before["prediction"]["needs_bytes"] > 20 * GIB
    assert fit["fits"] is False


@pytest.mark.slow
def test_a_sweep_ends_each_cell_early(bench):
    sweep = answer_of(bench, "sweep", "--vary", "kind=forever,evaluates", "--", cuda_python(), ENDLESS, "{kind}")
    plain, evaluating = sweep["cells"]

    assert [cell["report"]["outcome"]["stopped_by"] for cell in sweep["cells"]] == ["repetition"] * 2
    assert (
        evaluating["report"]["pools"][1]["peak_allocated_bytes"] > plain["report"]["pools"][1]["peak_allocated_bytes"]
    )
