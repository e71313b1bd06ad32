"""The causes as they come up under Lightning, the Trainer, accelerate and hand-written classes, several at a time.

Each faulty line ends in a comment with its cause's name.
"""

import pytest
from bench import JOBS, MIB, STEADY, WHYOOM, marked_line, shed
from test_endings import with_small_mount

IDIOMS = JOBS / "idioms"
# Each cause's holder, and the MiB that follow from the job's shapes.
FAULTS = {
    "lightning_fit": {
        "checkpoint-copy": ("self.pretrained", 4 * 64),
        "graph-retained": ("self.drifts", 35 * 8),
        "view-pins-storage": ("self.sentences", 35 * 8),
    },
    "lightning_data": {"copy-on-read": ("DataLoader.dataset.boxes", 220), "loader-buffers": ("DataLoader", 34 * 8)},
    "plain_epoch": {"exception-holds-tensors": ("failures", 256), "phase-leftovers": ("logits", 256)},
    "plain_features": {"checkpoint-copy": ("weights", 192), "outputs-piled-up": (None, 2 * 20 * 8)},
}


def assert_at_marked_lines(result, script):
    for finding in result.report["findings"]:
        where = finding["where"]
        assert (where["file"], where["line"]) == (str(script), marked_line(script, f"# {finding['cause']}"))


def run_and_cure(bench, script):
    faulty, cured = bench.run(script, env=STEADY), bench.run(script, "--fixed", env=STEADY)

    assert_at_marked_lines(faulty, script)
    assert (cured.outcome["status"], cured.causes) == ("finished", [])
    return faulty, shed(faulty, cured)


@pytest.mark.parametrize("name", FAULTS)
def test_every_fault_of_a_job_is_found_and_ranked(bench, name):
    script = IDIOMS / f"{name}.py"
    result = bench.run(script, env=STEADY)
    # An attribute goes by its class's name in a look that falls outside the class's methods.
    holders = [each["holder"] and each["holder"].replace("Tagger.", "self.") for each in result.report["findings"]]
    sizes = [each["bytes"] / MIB for each in result.report["findings"]]

    assert sorted(zip(result.causes, holders, sizes, strict=True)) == [
        (cause, holder, pytest.approx(size, rel=0.3)) for cause, (holder, size) in FAULTS[name].items()
    ]
    assert sizes == sorted(sizes, reverse=True)
    assert_at_marked_lines(result, script)


def test_the_sizes_of_two_faults_add_up_to_what_their_cures_shed(bench):
    result, fell = run_and_cure(bench, IDIOMS / "accelerate_loop.py")

    assert [(each["cause"], each["holder"]) for each in result.report["findings"]] == [
        ("eval-with-grad", "losses"),
        ("exception-holds-tensors", "skipped"),
    ]
    assert sum(each["bytes"] for each in result.report["findings"]) == pytest.approx(fell, rel=0.2)


@pytest.mark.parametrize(
    ("name", "option"),
    [("metric_state", "thresholds="), ("lightning_predict", "return_predictions=False")],
    ids=["metric", "predict"],
)
def test_what_a_library_keeps_is_cured_by_its_own_option(bench, name, option):
    result, fell = run_and_cure(bench, IDIOMS / f"{name}.py")

    assert (result.causes, result.finding["bytes"]) == (["outputs-piled-up"], pytest.approx(fell, rel=0.3))
    assert option in result.finding["fix"]
    assert "host" not in result.finding["fix"]  # where it is already


@pytest.mark.parametrize(
    ("call", "cure"), [("train", "--each-batch"), ("predict", "--preprocess")], ids=["train", "predict"]
)
def test_the_trainers_logits_are_cured_by_its_own_options(bench, call, cure):
    script = IDIOMS / "trainer_metrics.py"
    faulty, cured = bench.run(script, call, env=STEADY), bench.run(script, call, cure, env=STEADY)

    assert (faulty.causes, cured.outcome["status"], cured.causes) == (["outputs-piled-up"], "finished", [])
    assert faulty.finding["where"]["line"] == marked_line(script, f"# {call}")
    assert faulty.finding["bytes"] == pytest.approx(shed(faulty, cured), rel=0.3)
    assert "preprocess_logits_for_metrics" in faulty.finding["fix"]
    assert ("batch_eval_metrics" in faulty.finding["fix"]) == (call != "predict")  # which gathers regardless
    assert "eval_accumulation_steps" not in faulty.finding["fix"]  # which moves them to where they are


def test_one_long_text_under_the_trainer_is_traced_to_the_collator(bench):
    script = IDIOMS / "trainer_long_text.py"
    result = bench.run(script, env=STEADY)

    assert result.causes == ["outlier-batch"]
    assert result.finding["summary"].startswith("One batch of 8×1024")
    assert_at_marked_lines(result, script)


def test_a_cycle_between_a_steps_state_and_its_hook_is_found(bench):
    script = IDIOMS / "class_cycle.py"
    result = bench.run(script, env=STEADY)

    assert result.causes == ["uncollected-garbage"]
    assert result.finding["holder"].startswith("State.")
    assert_at_marked_lines(result, script)


def test_accelerate_at_a_limit_gets_its_waste_and_then_the_limit(bench):
    result = bench.run("--limit", "800MiB", IDIOMS / "accelerate_loop.py", env=STEADY)

    assert "exception-holds-tensors" in result.causes
    assert result.causes[-1] == "host-limit"


def test_lightning_in_a_small_dev_shm_is_told_so_at_its_loader(bench):
    script = IDIOMS / "lightning_data.py"
    result = with_small_mount(bench, "/dev/shm", "12m", *WHYOOM, "run", "--json", "report.json", script)

    assert result.causes[-1:] == ["shm-too-small"]
    assert result.report["findings"][-1]["where"]["line"] == marked_line(script, "# loader-buffers")


def test_a_healthy_lightning_job_within_its_limit_raises_no_alarm(bench):
    result = bench.run("--limit", "1500MiB", IDIOMS / "healthy_lightning.py", env=STEADY)

    assert (result.outcome["status"], result.causes) == ("finished", [])
    assert result.host["ledger"]["held"] + result.host["ledger"].get("temporaries", 0) > 250 * MIB


def test_features_that_are_trained_on_raise_no_alarm(bench):
    result = bench.run(IDIOMS / "healthy_probe.py", env=STEADY)

    assert (result.outcome["status"], result.causes) == ("finished", [])
