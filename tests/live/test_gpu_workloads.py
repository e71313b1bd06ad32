"""What people really train, unmodified, on virtual cards."""

import os

import pytest
from bench import GIB, JOBS, MIB, TWO_RANKS, cuda_python, marked_line
from checkpoints import write_sparse_llama

from whyoom.base.cards import CARDS

CUDA = JOBS / "cuda"


def fitted(result):
    assert result.report["prediction"]["fits"], result.stderr
    assert result.causes == []
    result.assert_accounted_for()
    return result


def steered_lines(result):
    return {(each["where"]["line"], each["how"]) for each in result.report["prediction"]["steered"]}


@pytest.mark.slow
def test_masks_generation_lora_and_experts_have_the_shapes_that_they_have_on_the_cpu(bench):
    script = CUDA / "language.py"
    result = fitted(bench.predict("a100-40gb", script))

    assert result.printed["seen"] == bench.bare(cuda_python(), script).printed["seen"]
    assert result.gpu["peak_allocated_bytes"] == result.printed["allocated"]
    assert (marked_line(script, "# generates"), "branch") in steered_lines(result)
    assert "; in transformers/generation/" in " ".join(result.stderr.split())


@pytest.mark.slow
def test_a_detector_samples_its_regions_and_keeps_as_many_boxes_as_it_may(bench):
    script = CUDA / "detector.py"
    result = fitted(bench.predict("t4", script))

    *trained, tested = result.printed["regions"]
    assert trained == pytest.approx([2 * 512] * 2, rel=0.1)
    assert (tested, result.printed["found"]) == (2 * 150, [100, 100])
    assert (marked_line(script, "# detects"), "shape") in steered_lines(result)


@pytest.mark.slow
def test_kernels_that_are_compiled_on_the_way_run_and_inductor_saves_its_memory(bench):
    result = fitted(bench.predict("a100-40gb", CUDA / "compiled.py", options=["--for", "6m"]))

    assert result.printed["seen"] == {"graphs": 2, "pools": 2, "kept": 3, "written": 1000}
    assert result.printed["compiled"] < 0.6 * result.printed["eager"]


@pytest.mark.slow
def test_data_parallel_keeps_values_on_each_thread_and_loads_its_first_card_most(bench):
    result = fitted(bench.predict("t4:2", CUDA / "replicas.py"))

    first, second = (pool["peak_allocated_bytes"] for pool in result.gpus.values())
    assert result.printed == {"rows": 8 * 9 // 2, "allocated": [first, second]}
    assert first > 2 * second


def test_ranks_exchange_values_shard_their_state_and_pay_for_nccl(bench):
    result = fitted(bench.predict("a100-40gb:2", *TWO_RANKS, CUDA / "ranks.py", "ddp", "fsdp"))

    weights, seen = 512 * MIB, result.printed
    assert (seen["count"], seen["names"], seen["swapped"]) == ([3, 20], ["rank 0", "rank 1"], [0, 10])
    assert seen["ddp"] == pytest.approx(5 * weights, rel=0.02)  # weights, gradients, two moments and the buckets
    assert seen["fsdp"] == pytest.approx(4 * weights / 2, rel=0.02)
    (estimate,) = result.report["prediction"]["estimates"]
    contexts = [pool["ledger"]["context"] for pool in result.gpus.values()]
    assert (estimate["name"], contexts) == ("nccl", [CARDS["a100-40gb"].context + estimate["bytes"]] * 2)
    assert any("NCCL" in note and "estimate" in note for note in result.report["notes"])


LOADS = """
    import sys, torch
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained("checkpoint", dtype=sys.argv[1]).to("cuda")
    with torch.no_grad():
        model(torch.ones(1, 8, dtype=torch.long, device="cuda"))
"""


@pytest.mark.slow
def test_a_checkpoint_larger_than_the_machines_ram_is_predicted(bench):
    size = write_sparse_llama(bench.folder / "checkpoint", os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    options = ["--gpu-memory", f"{size // GIB + 8}GiB", "--limit", "2GiB"]
    result = fitted(bench.predict("h200", bench.script(LOADS), "bfloat16", options=options))

    assert result.gpu["ledger"]["parameters"] == pytest.approx(size, rel=0.001)


@pytest.mark.slow
def test_a_checkpoint_that_is_converted_on_the_host_is_told_what_to_pass(bench):
    write_sparse_llama(bench.folder / "checkpoint", 2 * GIB)
    result = bench.predict("h200", bench.script(LOADS), "float32", options=["--limit", "1GiB"])

    assert result.outcome["ran_out_of"] == "host"
    assert any('device_map="cuda"' in note for note in result.report["notes"])
