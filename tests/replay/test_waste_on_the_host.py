"""Jobs with one fault each, beside their cures. The sizes that are promised are held to what the cures shed."""

import pytest
from bench import MIB, shed
from cases import HEALTHY_JOBS
from replays import place, replay, with_its_cure

# The cause, its holder, and the ledger's row that has the bytes.
FAULTS = {
    "metric_graphs": ("graph-retained", 'trainer.meter.history["probe"]', "activations"),
    "hidden_state": ("graph-retained", "hidden", "activations"),
    "summed_loss": ("graph-retained", "total", "native"),
    "inference_with_grad": ("eval-with-grad", "scores", "activations"),
    "closure_cycle": ("uncollected-garbage", "Sample.volume", "garbage"),
    "deep_queue": ("loader-buffers", "images", "loader"),
    "list_of_records": ("copy-on-read", "loader.dataset.dataset.records", "loader"),
    "last_outputs": ("phase-leftovers", "runner.logits", "held"),
    "kept_checkpoint": ("checkpoint-copy", "checkpoint", "held"),
    "numpy_slices": ("view-pins-storage", "rows", "held"),
    "closure_collects": ("outputs-piled-up", "seen", "held"),
    "small_outputs": ("outputs-piled-up", "embeddings", "held"),
    "joined_each_batch": ("outputs-piled-up", "predictions", "held"),
    "shuffled_after_decoding": ("loader-buffers", "window", "held"),
    "lightning_outputs": ("outputs-piled-up", "self.validation_outputs", "held"),
    "last_error": ("exception-holds-tensors", "self.last_error", "activations"),
    "long_sample": ("outlier-batch", None, "temporaries"),
}
# Their sizes are worked out from counts, and so are rougher. The third is the cure.
ROUGHER = {
    "widened_images": ("dataset-in-memory", "images", "narrow-type"),
    "decoded_clips": ("dataset-in-memory", "clips", "map-the-data"),
    "kept_trials": ("stale-models", "results", "keep-the-scores"),
    "kept_folds": ("stale-models", "validation.learners", "keep-the-scores"),
    "open_figures": ("host-object-leak", "figures", "close-figures"),
    "logged_records": ("host-object-leak", "logger.records", "keep-the-latest"),
    "idle_checkpointing": ("saver-off", "", "training-mode"),
    "flag_not_passed_on": ("saver-off", "", "pass-the-flag-on"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_named_with_its_line_holder_and_size(name):
    (cause, holder, owner), (faulty, cured) = FAULTS[name], with_its_cure(name)

    assert (faulty.causes, place(faulty.finding)) == ([cause], faulty.marked())
    assert faulty.finding["holder"] is None if holder is None else holder in faulty.finding["holder"]
    assert faulty.finding["bytes"] == pytest.approx(shed(faulty, cured), rel=0.3)
    assert faulty.host["ledger"][owner] > shed(faulty, cured) * 0.4  # half may be a copy in the making
    assert (cured.outcome["status"], cured.causes) == ("finished", [])
    faulty.assert_accounted_for()
    cured.assert_accounted_for()


@pytest.mark.parametrize("name", ROUGHER)
def test_a_fault_is_named_and_its_cure_sheds_what_was_said(name):
    (cause, holder, lever), (faulty, cured) = ROUGHER[name], with_its_cure(name)

    assert (faulty.causes, place(faulty.finding), cured.causes) == ([cause], faulty.marked(), [])
    assert holder in (faulty.finding["holder"] or "")
    assert lever in faulty.changes
    assert faulty.finding["bytes"] == pytest.approx(shed(faulty, cured), rel=0.4)


@pytest.mark.parametrize("name", HEALTHY_JOBS)
def test_a_healthy_job_raises_no_alarm(name):
    result = replay(name)

    assert (result.outcome["status"], result.causes) == ("finished", [])
    result.assert_accounted_for()


def test_at_a_limit_the_waste_comes_before_the_limit():
    result = replay("piled_losses.limited")
    failure = result.outcome["failure"]

    assert (result.causes, result.finding["holder"]) == (["eval-with-grad", "host-limit"], "losses")
    assert failure["ledger"]["activations"] > 200 * MIB
    assert replay("decoded_clips.limited").causes == ["dataset-in-memory", "host-limit"]


def test_two_faults_are_both_found_and_no_byte_counts_twice():
    findings = replay("two_piles").report["findings"]

    assert [(each["cause"], each["holder"]) for each in findings] == [
        ("view-pins-storage", "firsts"),
        ("outputs-piled-up", "outputs"),
    ]
    assert sum(each["bytes"] for each in findings) <= 16 * 24 * MIB


def test_one_fault_in_two_processes_is_one_finding():
    result = replay("closure_collects.twice")

    assert result.causes == ["outputs-piled-up"]
    assert result.finding["bytes"] == pytest.approx(2 * 28 * 8 * MIB, rel=0.1)
    result.assert_accounted_for()


@pytest.mark.parametrize(
    ("name", "cause", "marker"),
    [
        ("shared_helper.keeps", "graph-retained", "# keeps"),
        ("shared_helper.evaluates", "eval-with-grad", "# evaluates"),
        ("meters", "graph-retained", "# change this"),
    ],
)
def test_of_several_lines_that_share_a_helper_the_faulty_one_is_named(name, cause, marker):
    result = replay(name)

    assert (result.causes, place(result.finding)) == ([cause], result.marked(marker))


def test_a_batch_that_is_a_view_does_not_make_the_data_set_an_input():
    result = replay("sliced_table")

    assert result.host["ledger"].get("inputs", 0) < MIB
    assert {each["holder"]: each["owner"] for each in result.report["holders"]}["table"] == "held"


def test_ranks_with_one_table_are_told_from_ranks_with_a_shard_each():
    copies, shards = with_its_cure("whole_table")

    assert (copies.causes, shards.causes) == (["per-rank-copy"], [])
    assert (copies.finding["holder"], place(copies.finding)) == ("table", copies.marked())
    assert copies.finding["bytes"] == pytest.approx(40_000 * 1024 * 4, rel=0.05)


def test_what_the_heaps_of_threads_keep_is_named_and_the_remedy_returns_it():
    faulty, remedied = with_its_cure("threads")

    assert (faulty.causes, remedied.causes) == (["malloc-retention"], [])
    assert faulty.finding["bytes"] == pytest.approx(shed(faulty, remedied), rel=0.2)


def test_holes_in_the_heap_are_a_fault_only_when_the_room_is_needed():
    assert (replay("holes.limited").causes, replay("holes").causes) == (["malloc-retention", "host-limit"], [])


def test_a_leak_is_found_while_it_is_small_with_the_step_at_which_it_would_end_the_job():
    early, late = replay("slow_leak.early"), replay("slow_leak.limited")

    assert (early.causes, place(early.finding)) == (["outputs-piled-up"], early.marked())
    assert early.finding["bytes"] < 20 * MIB
    assert early.host["growth"]["bytes_per_step"] == pytest.approx(256 * 128 * 4, rel=0.1)
    assert early.host["growth"]["full_at_step"] == pytest.approx(late.outcome["steps"], rel=0.3)
    assert late.host["growth"]["full_at_step"] is None


def test_a_second_climb_that_ends_a_little_higher_is_explained_by_the_first():
    assert replay("two_climbs").causes == ["view-pins-storage"]
