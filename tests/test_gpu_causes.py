"""Causes on the GPU. Each option is then taken, to see that it saves what was promised."""

import re

import pytest
from bench import GIB, JOBS, MIB, TWO_RANKS, cuda_python, marked_line

CUDA = JOBS / "cuda"


def option(result, words):
    (found,) = [each for each in result.finding["options"] if words in each["text"]]
    return found


@pytest.mark.parametrize(
    ("name", "cause", "holder"),
    [
        ("faulty/metric_graphs", "graph-retained", 'trainer.meter.history["probe"]'),
        ("faulty/inference_with_grad", "eval-with-grad", "scores"),
        ("cuda/collected_in_a_cycle", "uncollected-garbage", "Sample.volume"),
        ("faulty/last_outputs", "phase-leftovers", "runner.logits"),
        ("faulty/kept_checkpoint", "checkpoint-copy", "checkpoint"),
        ("cuda/sliced", "view-pins-storage", "firsts"),
        ("faulty/small_outputs", "outputs-piled-up", "embeddings"),
        ("faulty/last_error", "exception-holds-tensors", "self.last_error"),
        ("faulty/long_sample", "outlier-batch", None),
    ],
)
def test_a_fault_on_the_card_is_named_with_its_line_holder_and_size(bench, name, cause, holder):
    script = JOBS / f"{name}.py"
    faulty, cured = bench.predict("t4", script, "--cuda"), bench.predict("t4", script, "--cuda", "--fixed")

    assert (faulty.causes, faulty.finding["pool"], faulty.finding["holder"]) == ([cause], "cuda:0", holder)
    assert faulty.finding["where"]["line"] == marked_line(script)
    shed = faulty.gpu["peak_allocated_bytes"] - cured.gpu["peak_allocated_bytes"]
    assert faulty.finding["bytes"] == pytest.approx(shed, rel=0.1)
    assert (cured.outcome["status"], cured.causes) == ("finished", [])
    faulty.assert_accounted_for()


@pytest.mark.parametrize("name", ["gan_with_penalty", "length_warm_up", "ring_buffer", "rollouts"])
def test_a_look_alike_on_the_card_raises_no_alarm(bench, name):
    result = bench.predict("t4", JOBS / "healthy" / f"{name}.py", "--cuda")

    assert result.outcome["summary"].endswith("Nothing wasted.")
    assert result.gpu["peak_allocated_bytes"] > 150 * MIB


def test_waste_that_fills_the_card_is_not_called_a_need(bench):
    result = bench.predict("t4", JOBS / "faulty" / "metric_graphs.py", "--cuda", options=["--gpu-memory", "320MiB"])

    assert (result.outcome["ran_out_of"], result.causes) == ("gpu", ["graph-retained"])


def test_a_batch_that_is_too_large_gets_options_that_hold(bench):
    script = CUDA / "classifier.py"
    result = bench.predict("rtx-4060", script, "--batch", 128)
    need = result.report["prediction"]["least_bytes"] - result.gpu["ledger"]["context"]

    assert (result.causes, result.finding["kind"]) == (["activations-too-large"], "need")
    assert result.finding["where"]["line"] == marked_line(script, "# the pass")
    batch = int(re.match(r"batch (\d+) should fit", option(result, "batch")["text"])[1])
    assert "each Bottleneck in `model.layer1`" in option(result, "checkpointing")["text"]
    for words, arguments in [
        ("batch", ["--batch", batch]),
        ("checkpointing", ["--batch", 128, "--checkpoint"]),
        ("mixed precision", ["--batch", 128, "--amp"]),
    ]:
        cured = bench.predict("rtx-4060", script, *arguments)
        assert cured.report["prediction"]["fits"]
        assert option(result, words)["bytes"] == pytest.approx(need - cured.gpu["peak_allocated_bytes"], rel=0.2)
        assert words != "batch" or cured.gpu["peak_allocated_bytes"] > 0.8 * cured.gpu["capacity_bytes"]


def test_on_a_real_card_the_batch_is_only_bounded(bench, machine_with_cards):
    machine_with_cards(4 * GIB)
    result = bench.run(cuda_python(), CUDA / "classifier.py", "--batch", 128)

    assert result.causes == ["activations-too-large"]
    assert "at least" in result.finding["summary"]
    assert "fits" not in result.finding["fix"]
    assert any("--gpu" in note for note in result.report["notes"])


def test_model_state_that_is_too_large_gets_options_that_hold(bench):
    script = CUDA / "wide_model.py"
    result = bench.predict("t4", script, options=["--gpu-memory", "9GiB"])
    need = result.report["prediction"]["least_bytes"] - result.gpu["ledger"]["context"]

    assert result.causes == ["model-state-too-large"]
    assert result.finding["evidence"][0] == "parameters 2.00 GiB, gradients 2.00 GiB, optimizer 4.00 GiB"
    assert result.finding["where"]["line"] == marked_line(script, "# weights")
    assert result.outcome["failure"]["ledger"]["optimizer"] == 4 * GIB  # though its first step never ended
    for words, switch in (("fused", "--fused"), ("bfloat16", "--bfloat16")):
        cured = bench.predict("t4", script, switch, options=["--gpu-memory", "9GiB"])
        assert cured.report["prediction"]["fits"]
        assert option(result, words)["bytes"] == pytest.approx(need - cured.gpu["peak_allocated_bytes"], rel=0.05)


def test_weights_that_do_not_even_load_are_model_state(bench, machine_with_cards):
    machine_with_cards(400 * MIB)
    script = bench.script("""
        from torch import nn

        model = nn.Sequential(*[nn.Linear(4096, 4096, bias=False) for _ in range(8)]).cuda()
    """)
    result = bench.run(cuda_python(), script)

    assert result.causes == ["model-state-too-large"]
    assert "needs at least 512 MiB" in result.finding["summary"]


@pytest.mark.parametrize(
    ("kind", "shape", "cure"),
    [
        ("attention", "2×4×12288×12288", "fused attention"),
        ("logits", "8×2048×128000", "the loss in"),
        ("broadcast", "70000×70000", "check the operands' shapes"),
    ],
)
def test_a_giant_tensor_is_read_from_its_shape(bench, kind, shape, cure):
    result = bench.predict("t4", CUDA / "giants.py", kind, options=["--gpu-memory", "12GiB"])

    assert result.finding["cause"] == "giant-tensor"
    assert shape in result.finding["summary"]
    assert result.finding["where"]["line"] == marked_line(CUDA / "giants.py", f"# {kind}")
    need = result.report["prediction"]["least_bytes"]
    assert need - option(result, cure)["bytes"] < 12 * GIB
    if kind == "attention":
        cured = bench.predict("t4", CUDA / "giants.py", kind, "--fixed")
        assert result.finding["bytes"] == pytest.approx(need - cured.gpu["peak_allocated_bytes"], rel=0.05)


def test_fragmentation_is_named_and_expandable_segments_cure_it(bench):
    script, options = CUDA / "fragments.py", ["--gpu-memory", "1GiB"]
    result = bench.predict("t4", script, options=options)

    failure = result.outcome["failure"]
    assert (result.causes, result.finding["bytes"]) == (["fragmentation"], 4 * 196 * MIB)
    assert (failure["requested_bytes"], failure["largest_free_block_bytes"]) == (400 * MIB, 196 * MIB)
    assert failure["where"]["line"] == marked_line(script, "# refused")
    cure = dict([result.finding["fix"].removeprefix("set ").partition(",")[0].split("=")])
    assert bench.predict("t4", script, options=options, env=cure).report["prediction"]["fits"]


def test_a_cap_on_the_allocator_is_named(bench):
    script = bench.script("""
        import runpy, sys, torch

        torch.cuda.set_per_process_memory_fraction(0.25)
        runpy.run_path(sys.argv[1])
    """)
    result = bench.predict("t4", script, CUDA / "wide_model.py")

    assert (result.causes, result.finding["kind"]) == (["allocator-cap"], "environment")
    assert result.finding["where"]["line"] == marked_line(script, "fraction(0.25)")
    assert "25% of the card" in result.finding["summary"]


@pytest.mark.parametrize("taken", [8000, 12100], ids=["part of the card", "no room for a context"])
def test_another_process_on_the_card_is_named(bench, machine_with_cards, neighbour, taken):
    machine_with_cards(12 * GIB)
    pid = neighbour(taken)
    result = bench.run(cuda_python(), CUDA / "wide_model.py")

    assert (result.outcome["ran_out_of"], result.causes) == ("gpu", ["other-process"])
    assert result.finding["bytes"] == (taken + 124) * MIB
    assert any(f"pid {pid}" in fact for fact in result.finding["evidence"])


def test_the_batch_of_a_sequence_first_model_is_its_second_dimension(bench):
    script = bench.script("""
        import sys, torch
        from torch import nn

        model = nn.Sequential(*[nn.TransformerEncoderLayer(512, 8) for _ in range(8)]).cuda()
        model(torch.randn(350, int(sys.argv[1]), 512, device="cuda")).sum().backward()
    """)
    batch = re.match(r"batch (\d+) should fit, in place of 200", bench.predict("t4", script, 200).finding["fix"])[1]

    assert bench.predict("t4", script, batch).report["prediction"]["fits"]


def test_a_square_feature_map_is_not_taken_for_attention(bench):
    script = bench.script("""
        import torch

        with torch.no_grad():
            torch.nn.Conv2d(3, 64, 3).cuda()(torch.randn(2000, 3, 224, 224, device="cuda")).relu()
    """)

    assert bench.predict("t4", script).causes == ["activations-too-large"]


def test_micro_batches_that_share_one_backward_pass_are_counted(bench):
    script = bench.script("""
        from parts import batch, widening

        model = widening(depth=4)
        sum(model(batch(1 << 16)).mean() for _ in range(16)).backward()
    """)
    result = bench.predict("t4", script, "--cuda")

    assert result.finding["summary"].startswith("16 passes of 65536×8")
    assert result.finding["bytes"] == pytest.approx(15 * 4 * 256 * MIB, rel=0.05)


def test_ranks_that_touch_the_first_card_are_told_what_that_costs(bench):
    script = CUDA / "stray.py"
    early, resumed, cured = (
        bench.predict("a100-40gb:2", *TWO_RANKS, script, *flags)
        for flags in ([], ["--resumes"], ["--resumes", "--fixed"])
    )

    assert (early.causes, resumed.causes, cured.causes) == (["stray-context"], ["stray-context"], [])
    assert resumed.finding["where"]["line"] == marked_line(script)
    assert ("map_location" in early.finding["fix"], "map_location" in resumed.finding["fix"]) == (False, True)
    for faulty in (early, resumed):
        shed = faulty.gpus["cuda:0"]["peak_bytes"] - cured.gpus["cuda:0"]["peak_bytes"]
        assert (faulty.finding["pool"], faulty.finding["bytes"]) == ("cuda:0", pytest.approx(shed, rel=0.1))


def test_a_loss_that_is_gathered_on_one_card_is_an_imbalance(bench):
    script = CUDA / "gathered.py"
    faulty, cured = bench.predict("t4:4", script), bench.predict("t4:4", script, "--fixed")

    assert (faulty.causes, cured.causes) == (["device-imbalance"], [])
    assert (faulty.finding["pool"], faulty.finding["where"]["line"]) == ("cuda:0", marked_line(script))
    shed = faulty.gpus["cuda:0"]["peak_allocated_bytes"] - cured.gpus["cuda:0"]["peak_allocated_bytes"]
    assert 0.8 * shed < faulty.finding["bytes"] <= shed
