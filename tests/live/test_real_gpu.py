"""Against real hardware. `make test-gpu` prints the figures."""

import contextlib

import pynvml
import pytest
from bench import JOBS, MIB, cuda_python

from whyoom.base.cards import CARDS

pytestmark = pytest.mark.gpu
CUDA = JOBS / "cuda"
FIRST_CARD = {"CUDA_VISIBLE_DEVICES": "0", "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}


@pytest.fixture
def card():
    """The first GPU's total, and the known card of its generation that is nearest in size."""
    with contextlib.suppress(pynvml.NVMLError):
        pynvml.nvmlInit()
        handle = pynvml.nvmlDeviceGetHandleByIndex(0)
        total, capability = (
            pynvml.nvmlDeviceGetMemoryInfo(handle).total,
            pynvml.nvmlDeviceGetCudaComputeCapability(handle),
        )
        return total, min(
            CARDS, key=lambda name: (CARDS[name].capability != capability, abs(CARDS[name].total - total))
        )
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
    script = bench.script(f"import torch; torch.empty(2, {card[0]}, dtype=torch.uint8, device='cuda')")
    failure = bench.run(cuda_python(), script, env=FIRST_CARD).outcome["failure"]

    assert failure["requested_shape"] == [2, card[0]]
    assert abs(failure["ledger"]["unexplained"]) < 64 * MIB


@pytest.mark.parametrize(
    ("job", "tolerance"),
    [(["accelerated.py"], 0.025), (["wide_model.py", "--bfloat16"], 0.025), (["classifier.py", "--batch", "64"], 0.08)],
    ids=["accelerate", "wide model", "convolutions"],
)
def test_the_virtual_card_predicts_the_real_one(bench, card, job, tolerance):
    real = bench.run(cuda_python(), CUDA / job[0], *job[1:], env=FIRST_CARD).gpu
    virtual = bench.predict(card[1], CUDA / job[0], *job[1:]).gpu

    for name, pool in (("real", real), ("virtual", virtual)):
        print(name, pool["card"], pool["peak_allocated_bytes"], pool["peak_reserved_bytes"], pool["ledger"]["context"])
    assert virtual["peak_allocated_bytes"] == pytest.approx(real["peak_allocated_bytes"], rel=tolerance)
