"""Data sets, models of earlier trials, idle checkpointing, and what collects in the heap outside any array."""

import pytest
from bench import JOBS, MIB, STEADY, TWO_RANKS, marked_line, shed
from test_fix import fix, gained

FAULTY = JOBS / "faulty"
FAULTS = [
    ("widened_images", "dataset-in-memory", "images", "single bytes"),
    ("decoded_clips", "dataset-in-memory", "clips", "when it is asked for"),
    ("kept_trials", "stale-models", "results", "scores alone"),
    ("kept_folds", "stale-models", "validation.learners", "scores alone"),
    ("open_figures", "host-object-leak", "figures", "plt.close"),
    ("logged_records", "host-object-leak", "logger.records", "write them out"),
    ("idle_checkpointing", "saver-off", "", ".train()"),
    ("flag_not_passed_on", "saver-off", "", "reaches the blocks"),
]


@pytest.mark.parametrize(("name", "cause", "holder", "cure"), FAULTS, ids=[fault[0] for fault in FAULTS])
def test_a_fault_is_named_and_its_cure_sheds_what_was_said(bench, name, cause, holder, cure):
    script = FAULTY / f"{name}.py"
    faulty, cured = bench.run(script, env=STEADY), bench.run(script, "--fixed", env=STEADY)

    assert (faulty.causes, cured.causes) == ([cause], [])
    assert faulty.finding["where"]["line"] == marked_line(script)
    assert holder in (faulty.finding["holder"] or "")
    assert cure in faulty.finding["fix"]
    assert faulty.finding["bytes"] == pytest.approx(shed(faulty, cured), rel=0.4)


def test_a_data_set_that_does_not_even_load_is_named(bench):
    result = bench.run("--limit", "500MiB", FAULTY / "decoded_clips.py", env=STEADY)

    assert result.causes == ["dataset-in-memory", "host-limit"]


def test_a_batch_that_is_a_view_does_not_make_the_data_set_an_input(bench):
    script = bench.script("""
        import torch
        from parts import ByHand, update, widening

        table, model = torch.rand(4_000_000, 8), widening(depth=12)
        optimizer = ByHand(model)
        for start in range(0, 8192, 2048):
            update(optimizer, model(table[start : start + 2048]).mean())
    """)
    result = bench.run(script, env=STEADY)

    assert result.host["ledger"].get("inputs", 0) < MIB
    assert {each["holder"]: each["owner"] for each in result.report["holders"]}["table"] == "held"


def test_ranks_with_one_table_are_told_from_ranks_with_a_shard_each(bench):
    script = FAULTY / "whole_table_in_each_rank.py"
    copies, shards = (bench.run("python", *TWO_RANKS, script, *more, env=STEADY) for more in ([], ["--shards"]))

    assert (copies.causes, shards.causes) == (["per-rank-copy"], [])
    assert (copies.finding["holder"], copies.finding["where"]["line"]) == ("table", marked_line(script))
    assert copies.finding["bytes"] == pytest.approx(40_000 * 1024 * 4, rel=0.05)


def test_what_the_heaps_of_threads_keep_is_named_and_fix_returns_it(bench):
    _, report = fix(bench, FAULTY / "threads_that_decode.py", env={"MALLOC_ARENA_MAX": "16"})
    (finding,) = report["before"]["findings"]

    assert (finding["cause"], report["remedies"]) == ("malloc-retention", ["malloc-tuning"])
    assert (report["environment"], report["after"]["findings"]) == (STEADY, [])
    assert finding["bytes"] == pytest.approx(gained(report), rel=0.2)


def test_holes_in_the_heap_are_a_fault_only_when_the_room_is_needed(bench):
    script = FAULTY / "holes_in_the_heap.py"
    cramped, roomy = bench.run("--limit", "720MiB", script), bench.run(script)

    assert (cramped.causes, roomy.causes) == (["malloc-retention", "host-limit"], [])


def test_of_a_dictionary_of_meters_the_line_is_the_one_that_is_given_a_graph(bench):
    script = bench.script("""
        from parts import ByHand, batch, update, widening

        class Meter:
            sum = 0
            def update(self, value):
                self.sum += value

        model, meters = widening(), {"loss": Meter(), "probe": Meter()}
        optimizer = ByHand(model)
        for _ in range(12):
            loss, probe = model(batch(8)).mean(), model(batch()).mean()
            update(optimizer, loss)
            meters["loss"].update(loss.item())
            meters["probe"].update(probe)  # change this
    """)
    result = bench.run(script, env=STEADY)

    assert (result.causes, result.finding["where"]["line"]) == (["graph-retained"], marked_line(script))
