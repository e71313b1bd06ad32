"""The causes as they come up under Lightning, the Trainer, accelerate and hand-written classes, several at a time.

Each faulty line ends in a comment with its cause's name.
"""

import pytest
from bench import MIB, shed
from replays import place, replay, with_its_cure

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


def assert_at_marked_lines(result):
    findings = result.report["findings"]

    assert [place(each) for each in findings] == [result.marked(f"# {each['cause']}") for each in findings]


@pytest.mark.parametrize("name", FAULTS)
def test_every_fault_of_a_job_is_found_and_ranked(name):
    result = replay(name)
    # An attribute goes by its class's name in a look that falls outside the class's methods.
    holders = [each["holder"] and each["holder"].replace("Tagger.", "self.") for each in result.report["findings"]]
    sizes = [each["bytes"] / MIB for each in result.report["findings"]]

    assert sorted(zip(result.causes, holders, sizes, strict=True)) == [
        (cause, holder, pytest.approx(size, rel=0.3)) for cause, (holder, size) in FAULTS[name].items()
    ]
    assert sizes == sorted(sizes, reverse=True)
    assert_at_marked_lines(result)


@pytest.mark.parametrize(
    ("name", "causes", "tolerance"),
    [
        ("accelerate_loop", ["eval-with-grad", "exception-holds-tensors"], 0.2),
        ("metric_state", ["outputs-piled-up"], 0.3),
        ("lightning_predict", ["outputs-piled-up"], 0.3),
    ],
)
def test_the_sizes_add_up_to_what_the_cures_shed(name, causes, tolerance):
    faulty, cured = with_its_cure(name)
    promised = sum(each["bytes"] for each in faulty.report["findings"])

    assert (faulty.causes, cured.outcome["status"], cured.causes) == (causes, "finished", [])
    assert promised == pytest.approx(shed(faulty, cured), rel=tolerance)
    assert_at_marked_lines(faulty)


@pytest.mark.parametrize("call", ["train", "predict"])
def test_the_trainers_logits_are_cured_by_its_own_options(call):
    faulty, cured = with_its_cure(f"trainer_{call}")

    assert (faulty.causes, cured.outcome["status"], cured.causes) == (["outputs-piled-up"], "finished", [])
    assert place(faulty.finding) == faulty.marked(f"# {call}")
    assert faulty.finding["bytes"] == pytest.approx(shed(faulty, cured), rel=0.3)
    assert "preprocess_logits_for_metrics" in faulty.finding["fix"]
    assert ("batch_eval_metrics" in faulty.finding["fix"]) == (call != "predict")  # which gathers regardless
    assert "eval_accumulation_steps" not in faulty.finding["fix"]  # which moves them to where they are


def test_the_trainers_logits_fill_the_card_and_accumulation_moves_them_to_the_host():
    faulty, moved = with_its_cure("gpu.trainer_evaluate")

    assert (faulty.outcome["ran_out_of"], faulty.causes) == ("gpu", ["outputs-piled-up"])
    assert place(faulty.finding) == faulty.marked("# evaluate")
    assert "eval_accumulation_steps" in faulty.finding["fix"]
    assert (moved.outcome["status"], moved.causes, moved.finding["pool"]) == ("finished", ["outputs-piled-up"], "host")
    assert "eval_accumulation_steps" not in moved.finding["fix"]


@pytest.mark.parametrize(
    ("name", "cause", "marker"),
    [
        ("trainer_long_text", "outlier-batch", "# outlier-batch"),
        ("class_cycle", "uncollected-garbage", "# uncollected-garbage"),
        ("gpu.lightning_large", "activations-too-large", "# change this"),
        ("gpu.accelerate_large", "model-state-too-large", "# change this"),
        ("gpu.class.pairs", "giant-tensor", "# giant-tensor"),
        ("gpu.class.capped", "allocator-cap", "# allocator-cap"),
        ("gpu.class.parallel", "device-imbalance", "# device-imbalance"),
    ],
)
def test_the_line_is_the_users_own(name, cause, marker):
    result = replay(name)

    assert (result.causes, place(result.finding)) == ([cause], result.marked(marker))


def test_lightning_in_a_small_dev_shm_is_told_so_at_its_loader():
    result = replay("lightning_data.small_shm")
    last = result.report["findings"][-1]

    assert (last["cause"], place(last)) == ("shm-too-small", result.marked("# loader-buffers"))


def test_gradients_that_are_cut_from_freed_logits_fragment_the_card():
    result = replay("gpu.class.fragmented")

    assert (result.outcome["ran_out_of"], result.causes) == ("gpu", ["fragmentation"])
    assert result.finding["bytes"] == pytest.approx(8192 * 32000 * 4, rel=0.05)


def test_a_neighbour_is_blamed_only_when_the_job_runs_out():
    tight, crowded = replay("gpu.class.tight"), replay("gpu.class.crowded")

    assert (tight.outcome["status"], tight.causes) == ("finished", [])
    assert tight.gpu["peak_bytes"] > 0.85 * tight.gpu["capacity_bytes"]
    assert (crowded.outcome["ran_out_of"], crowded.causes) == ("gpu", ["other-process"])


def test_a_tensor_made_before_the_accelerator_leaves_a_context_on_the_first_card():
    result = replay("gpu.accelerate_ranks")
    excess = result.gpus["cuda:0"]["peak_bytes"] - result.gpus["cuda:1"]["peak_bytes"]
    groups = [(group["ranks"], group["causes"]) for group in result.report["ranks"]]

    assert (result.causes, result.finding["pool"]) == (["stray-context"], "cuda:0")
    assert groups == [([1], ["stray-context"]), ([0], [])]
    assert result.finding["bytes"] == pytest.approx(excess, rel=0.1)
