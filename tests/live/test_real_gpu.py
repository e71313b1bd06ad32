"""Against real hardware. `make test-gpu` prints the figures."""

import contextlib

import pynvml
import pytest
import runtimes
from bench import JOBS, MIB, WHYOOM, cuda_python

pytestmark = pytest.mark.gpu
CUDA = JOBS / "cuda"
FIRST_CARD = {"CUDA_VISIBLE_DEVICES": "0", "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}


@pytest.fixture
def card():
    """The first GPU's total."""
    with contextlib.suppress(pynvml.NVMLError):
        pynvml.nvmlInit()
        return pynvml.nvmlDeviceGetMemoryInfo(pynvml.nvmlDeviceGetHandleByIndex(0)).total
    pytest.skip("needs a GPU")


def test_the_ledger_sums_to_what_nvml_shows(bench, card):
    script = bench.script("""
        import json, pynvml, runpy, sys, time

        job = runpy.run_path(sys.argv.pop())
        time.sleep(1)
        pynvml.nvmlInit()
        print(pynvml.nvmlDeviceGetMemoryInfo(pynvml.nvmlDeviceGetHandleByIndex(0), pynvml.nvmlMemory_v2).used)
    """)
    result = bench.run(cuda_python(), script, CUDA / "accelerated.py", env=FIRST_CARD)

    print(f"NVML {result.printed}, whyoom {result.gpu['peak_bytes']}: {result.gpu['ledger']}")
    assert result.gpu["peak_bytes"] == pytest.approx(result.printed, abs=64 * MIB)
    assert result.gpu["ledger"]["context"] > 0
    result.assert_accounted_for()


def test_a_real_failure_is_recorded(bench, card):
    script = bench.script(f"import torch; torch.empty(2, {card}, dtype=torch.uint8, device='cuda')")
    failure = bench.run(cuda_python(), script, env=FIRST_CARD).outcome["failure"]

    assert failure["requested_shape"] == [2, card]
    assert abs(failure["ledger"]["unexplained"]) < 64 * MIB


def test_the_virtual_card_predicts_the_real_one(bench, card):
    result = bench.bare(*WHYOOM, "card", "--check", "--python", cuda_python(), env=FIRST_CARD)

    print(result.stdout)
    assert result.status == 0, result.stderr


def test_jax_plans_alike_for_the_real_card_and_for_its_twin(bench, card):
    bench.bare(*WHYOOM, "card", "twin.toml", "--python", cuda_python(), env=FIRST_CARD)
    job = [runtimes.runtime("jax_on_a_gpu"), runtimes.JOBS / "jax_layers.py"]
    untuned = {**FIRST_CARD, "XLA_FLAGS": "--xla_gpu_autotune_level=0"}
    (real,) = bench.run(*job, env=untuned).report["programs"]
    (tuned,) = bench.run(*job, env=FIRST_CARD).report["programs"]
    (predicted,) = bench.run("--gpu", "twin.toml", *job).report["programs"]

    print(f"temporaries: {[each['temporaries_bytes'] for each in (predicted, real, tuned)]} predicted, real, tuned")
    assert predicted["temporaries_bytes"] == pytest.approx(real["temporaries_bytes"], rel=0.05)
    assert real["largest"][0]["where"] == predicted["largest"][0]["where"]


@pytest.mark.parametrize(
    ("kind", "changes"),
    [
        ("activations", ['lever = "recompute", model = "Net", modules = ["blocks[0:8]"]']),
        ("activations", ['lever = "offload-activations", model = "Net", modules = ["blocks[0:8]"]']),
        ("logits", ['lever = "loss-in-pieces", model = "Net", modules = ["head"], pieces = 8']),
        ("long", ['lever = "batch-in-pieces", model = "Net", pieces = 4, with_gradients = true']),
        ("weights", ['lever = "offload-weights", model = "Net", modules = ["blocks[0:8]"]']),
        (
            "gradients",
            [
                'lever = "step-in-backward", optimizer = "AdamW"',
                'lever = "offload-optimizer", optimizer = "AdamW", percent = 100',
            ],
        ),
    ],
    ids=["recompute", "activations", "loss", "batch", "weights", "optimizer"],
)
def test_a_plan_keeps_the_losses_and_lowers_the_peak(bench, card, kind, changes):
    tables = ", ".join(f"{{{change}}}" for change in changes)
    plan = bench.script(f"format = 1\nchange = [{tables}]", "plan.toml")
    job = [cuda_python(), JOBS / "plans" / "too_large.py", kind]
    plain, planned = (bench.run(*options, *job, env=FIRST_CARD) for options in ([], ["--plan", plan]))
    losses = [list(map(float, each.stdout.split())) for each in (plain, planned)]

    print(f"{plain.gpu['peak_allocated_bytes']} -> {planned.gpu['peak_allocated_bytes']} bytes; losses {losses}")
    assert len(losses[0]) == 3
    assert losses[1] == pytest.approx(losses[0], rel=1e-3, abs=1e-5)
    assert planned.gpu["peak_allocated_bytes"] < 0.8 * plain.gpu["peak_allocated_bytes"]
