"""Real jobs with one fault each, their cures, and healthy jobs that look like them."""

import pytest
from bench import JOBS, MIB, ROOT, STEADY, marked_line, shed

FAULTS = [
    ("metric_graphs", "graph-retained", 'trainer.meter.history["probe"]', "activations"),
    ("hidden_state", "graph-retained", "hidden", "activations"),
    ("summed_loss", "graph-retained", "total", "native"),
    ("inference_with_grad", "eval-with-grad", "scores", "activations"),
    ("closure_cycle", "uncollected-garbage", "Sample.volume", "garbage"),
    ("deep_queue", "loader-buffers", "images", "loader"),
    ("list_of_records", "copy-on-read", "loader.dataset.dataset.records", "loader"),
    ("last_outputs", "phase-leftovers", "runner.logits", "held"),
    ("kept_checkpoint", "checkpoint-copy", "checkpoint", "held"),
    ("numpy_slices", "view-pins-storage", "rows", "held"),
    ("closure_collects", "outputs-piled-up", "seen", "held"),
    ("small_outputs", "outputs-piled-up", "embeddings", "held"),
    ("joined_each_batch", "outputs-piled-up", "predictions", "held"),
    ("shuffled_after_decoding", "loader-buffers", "window", "held"),
    ("lightning_outputs", "outputs-piled-up", "self.validation_outputs", "held"),
    ("last_error", "exception-holds-tensors", "self.last_error", "activations"),
    ("long_sample", "outlier-batch", None, "temporaries"),
]


@pytest.mark.parametrize(("name", "cause", "holder", "owner"), FAULTS)
def test_a_fault_is_named_with_its_line_holder_and_size(bench, name, cause, holder, owner):
    script = JOBS / "faulty" / f"{name}.py"
    faulty, cured = bench.run(script, env=STEADY), bench.run(script, "--fixed", env=STEADY)

    assert faulty.causes == [cause]
    assert faulty.finding["where"]["file"] == str(script)
    assert faulty.finding["where"]["line"] == marked_line(script)
    assert faulty.finding["holder"] is None if holder is None else holder in faulty.finding["holder"]
    assert faulty.finding["bytes"] == pytest.approx(shed(faulty, cured), rel=0.3)
    assert faulty.host["ledger"][owner] > shed(faulty, cured) * 0.4  # half may be a copy in the making
    assert (cured.outcome["status"], cured.causes) == ("finished", [])
    faulty.assert_accounted_for()
    cured.assert_accounted_for()


@pytest.mark.parametrize("script", sorted((JOBS / "healthy").glob("*.py")), ids=lambda script: script.stem)
def test_a_look_alike_raises_no_alarm(bench, script):
    result = bench.run(script, env=STEADY)

    assert result.causes == []
    assert result.outcome["summary"].endswith("Nothing wasted.")
    result.assert_accounted_for()


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_workers_are_followed_however_they_start(bench, method):
    result = bench.run(JOBS / "faulty" / "deep_queue.py", method)

    assert result.causes == ["loader-buffers"]
    assert result.host["ledger"]["loader"] > 24 * 16 * MIB
    assert result.report["pools"][1]["peak_bytes"] == pytest.approx(25 * 16 * MIB, rel=0.1)
    result.assert_accounted_for()


def test_at_a_limit_the_waste_comes_before_the_limit(bench):
    result = bench.run("--limit", "650MiB", ROOT / "examples" / "piled_losses.py", env=STEADY)

    assert result.causes == ["eval-with-grad", "host-limit"]
    assert result.finding["holder"] == "losses"
    assert "host memory (650 MiB) in evaluation, after step 10" in result.outcome["summary"]
    assert result.outcome["failure"]["ledger"]["activations"] > 200 * MIB


def test_two_faults_are_both_found_and_no_byte_counts_twice(bench):
    result = bench.run(
        bench.script("""
            import torch
            from parts import batch, widening

            model, firsts, outputs = widening(width=8, depth=0, out=1024), [], []
            with torch.no_grad():
                for _ in range(16):
                    firsts.append(model(batch(4096))[0])
                    outputs.append(model(batch()))
        """)
    )

    assert [(finding["cause"], finding["holder"]) for finding in result.report["findings"]] == [
        ("view-pins-storage", "firsts"),
        ("outputs-piled-up", "outputs"),
    ]
    assert sum(finding["bytes"] for finding in result.report["findings"]) <= 16 * 24 * MIB


def test_one_fault_in_two_ranks_is_one_finding(bench):
    script = JOBS / "faulty" / "closure_collects.py"
    wait = bench.script(f"import runpy, time; kept = runpy.run_path({str(script)!r}); time.sleep(3)")
    result = bench.run("sh", "-c", f"python {wait} & python {wait}; wait")

    assert result.causes == ["outputs-piled-up"]
    assert result.finding["bytes"] == pytest.approx(2 * 28 * 8 * MIB, rel=0.1)
    result.assert_accounted_for()


def test_the_line_is_the_one_that_is_not_shared_and_that_names_the_key(bench):
    script = bench.script("""
        from parts import ByHand, batch, update, widening

        model, history = widening(), {"count": [], "loss": []}
        optimizer = ByHand(model)

        def loss_of(x):
            return model(x).mean()

        for _ in range(3):
            update(optimizer, loss_of(batch()))
        for _ in range(0):
            loss = loss_of(batch(16384))  # evaluates
        for _ in range(20):
            update(optimizer, model(batch()).mean())
            history["count"].append(1)
            history["loss"].append(model(batch()).mean())  # keeps
    """)
    retained = bench.run(script, env=STEADY).finding
    script.write_text(script.read_text().replace("range(0)", "range(4)").replace("range(20)", "range(0)"))
    evaluated = bench.run(script, env=STEADY).finding

    assert (retained["cause"], retained["where"]["line"]) == ("graph-retained", marked_line(script, "# keeps"))
    assert (evaluated["cause"], evaluated["where"]["line"]) == ("eval-with-grad", marked_line(script, "# evaluates"))
