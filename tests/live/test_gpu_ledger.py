"""The GPU's ledger, by the path that real cards take: whyoom finds the cards through NVML, and not by --gpu."""

import json
from pathlib import Path
from types import SimpleNamespace

import pynvml
import pytest
from bench import GIB, JOBS, MIB, STEADY, cuda_python, marked_line

from whyoom.base.cards import CARDS
from whyoom.observe.supervisor.nvml import Gpus
from whyoom.record.writer import Writer

CONTEXT = CARDS["t4"].context

TWO_PARTS = """
    import time, torch
    from torch import nn

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.encoder = nn.Sequential(nn.Linear(4096, 4096, bias=False), nn.Tanh())
            self.head = nn.Linear(4096, 1024, bias=False)

        def forward(self, x):
            hidden = self.encoder(x)  # encodes
            return self.head(hidden)

    net = Net().cuda()
    optimizer = torch.optim.SGD(net.parameters(), 0.1, momentum=0.9, fused=True)
    for _ in range(3):
        batch = torch.ones(8192, 4096, device="cuda")
        net(batch).sum().backward()
        optimizer.step()
        optimizer.zero_grad(set_to_none=False)
    time.sleep(0.5)
"""


def test_the_ledger_goes_from_the_drivers_figure_down_to_modules(bench, machine_with_cards, neighbour):
    machine_with_cards(8 * GIB)
    neighbour(1000)
    result = bench.run("--budget", "cuda:0=1GiB", cuda_python(), bench.script(TWO_PARTS))

    ledger = result.gpu["ledger"]
    assert (result.status, result.report["prediction"], result.gpu["card"]) == (3, None, "Tesla T4")
    assert (ledger["other_processes"], ledger["context"]) == (1000 * MIB + CONTEXT, CONTEXT)
    assert [ledger[owner] // MIB for owner in ("parameters", "gradients", "optimizer", "inputs")] == [80, 80, 80, 128]
    assert ledger["workspace"] == pytest.approx(17 * MIB, abs=MIB)
    assert ledger["cached"] == result.gpu["peak_reserved_bytes"] - result.gpu["peak_allocated_bytes"]
    assert abs(ledger["unexplained"]) < MIB
    modules = {module["name"]: module["ledger"] for module in result.gpu["modules"]}
    for name, size in (("net.encoder[0]", 64 * MIB), ("net.head", 16 * MIB)):
        assert [modules[name][owner] for owner in ("parameters", "gradients", "optimizer")] == [size] * 3
    assert modules["net.encoder[1]"]["activations"] == 128 * MIB


@pytest.mark.slow
@pytest.mark.parametrize("hidden", ["host pids", "N/A"])
def test_where_nvml_hides_the_job_the_others_count_as_they_were_at_launch(
    bench, machine_with_cards, neighbour, hidden, said
):
    machine_with_cards(8 * GIB)
    neighbour(1000)
    seen = bench.run(cuda_python(), bench.script(TWO_PARTS))
    for file in Path(bench.folder, seen.report["recording"]).glob("*/*.supervisor.*"):
        events = [json.loads(line) for line in file.read_text().splitlines()]
        for card in (card for event in events for card in event.get("cards", ())):
            own, others = card.pop("own", {}), card.pop("others", {})
            if hidden == "N/A":
                card.update(own=dict.fromkeys(own), others=dict.fromkeys(others))
            else:
                card["others"] = {int(pid) + 1_000_000: used for pid, used in {**own, **others}.items()}
        file.write_text("".join(json.dumps(event) + "\n" for event in events))
    result = bench.explain(seen.report["recording"])

    assert result.gpu["ledger"] == seen.gpu["ledger"]
    said([note for note in result.report["notes"] if "NVML" in note])


def test_without_nvml_the_allocator_is_still_accounted_for(bench, machine_with_cards, said):
    machine_with_cards(8 * GIB)
    cards = [f"{name}={bench.environment.pop(name)}" for name in ("LD_PRELOAD", "LD_LIBRARY_PATH")]
    in_the_job = ["sh", "-c", f'{cards[1]} {cards[0]}:"$LD_PRELOAD" exec "$@"', "sh"]
    result = bench.run(*in_the_job, cuda_python(), bench.script(TWO_PARTS))

    assert result.gpu["peak_bytes"] == result.gpu["peak_reserved_bytes"]
    assert "context" not in result.gpu["ledger"]
    said([note for note in result.report["notes"] if "NVML" in note])


def test_a_card_divided_by_mig_is_sampled_by_its_instances(tmp_path, monkeypatch):
    """No card at hand has MIG, so these are NVML's answers as its reference describes them."""

    def instance(card, slot):
        if slot not in (0, 2):
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_FOUND)
        return f"MIG-0{slot}-AB"

    def memory(handle, version=None):
        if not handle.startswith("MIG"):
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NO_PERMISSION)
        return SimpleNamespace(total=10 * GIB, reserved=0, used=int(handle[5]) * GIB)

    answers = {
        "Init": lambda: None,
        "DeviceGetCount": lambda: 1,
        "DeviceGetHandleByIndex": lambda index: "GPU-ff",
        "DeviceGetMigMode": lambda card: [pynvml.NVML_DEVICE_MIG_ENABLE] * 2,
        "DeviceGetMaxMigDeviceCount": lambda card: 7,
        "DeviceGetMigDeviceHandleByIndex": instance,
        "DeviceGetUUID": lambda handle: handle,
        "DeviceGetName": lambda handle: "MIG 1g.10gb",
        "DeviceGetMemoryInfo": memory,
        "DeviceGetGraphicsRunningProcesses": lambda handle: [],
        "DeviceGetComputeRunningProcesses": lambda handle: [SimpleNamespace(pid=7, usedGpuMemory=None)],
    }
    for name, answer in answers.items():
        monkeypatch.setattr(pynvml, f"nvml{name}", answer)
    Gpus(Writer(tmp_path), None)

    cards = json.loads(next(tmp_path.iterdir()).read_text().splitlines()[-1])["cards"]
    assert [(card["uuid"], card["used"], card["others"]) for card in cards] == [
        ("00ab", 0, {"7": None}),
        ("02ab", 2 * GIB, {"7": None}),
    ]


def test_a_refusal_in_backward_has_the_line_of_its_forward_pass(bench, machine_with_cards):
    machine_with_cards(GIB)
    script = bench.script("""
        import torch
        from torch import nn

        words, head = nn.Embedding(150_000, 1024, device="cuda"), nn.Linear(1024, 4096, bias=False, device="cuda")
        vectors = words(torch.zeros(64, dtype=torch.long, device="cuda"))  # looks up
        head(vectors.tanh()).sum().backward()
    """)
    failure = bench.run(cuda_python(), script).outcome["failure"]

    assert (failure["requested_shape"], failure["requested_dtype"]) == ([150_000, 1024], "float32")
    assert failure["where"]["line"] == marked_line(script, "# looks up")
    assert sum(failure["ledger"].values()) == failure["capacity_bytes"] - failure["free_bytes"]


def test_a_failure_that_the_job_survives_is_reported_as_such(bench, machine_with_cards, said):
    machine_with_cards(GIB)
    script = bench.script("""
        import torch

        model, rows = torch.nn.Linear(8, 1024).cuda(), 1 << 20
        while True:
            try:
                model(torch.ones(rows, 8, device="cuda"))  # refused
                break
            except torch.OutOfMemoryError:
                rows //= 2
    """)
    result = bench.run(cuda_python(), script)

    (survived,) = result.outcome["survived"]
    assert (result.outcome["status"], result.outcome["failure"], result.causes) == ("finished", None, [])
    assert (survived["refusals"], survived["requested_shape"]) == (3, [1 << 18, 1024])
    assert survived["where"]["line"] == marked_line(script, "# refused")
    said(result.outcome["summary"])


def test_another_error_after_a_survived_refusal_is_not_blamed_on_memory(bench, machine_with_cards):
    machine_with_cards(GIB)
    script = bench.script("""
        import contextlib, torch

        with contextlib.suppress(torch.OutOfMemoryError):
            torch.empty(1 << 30, device="cuda")
        raise KeyError
    """)
    outcome = bench.run(cuda_python(), script).outcome

    assert (outcome["status"], outcome["ran_out_of"], len(outcome["survived"])) == ("failed", None, 1)


def test_the_users_history_counters_and_observer_are_left_alone(bench, machine_with_cards):
    machine_with_cards(GIB)
    script = bench.script("""
        import contextlib, json, torch
        from parts import batch, update, widening

        torch.cuda.memory._record_memory_history(stacks="python")
        refusals, model = [], widening().cuda()
        torch._C._cuda_attach_out_of_memory_observer(lambda *facts: refusals.append(facts))
        optimizer, peaks = torch.optim.Adam(model.parameters()), []
        for rows in (8192, 1 << 20, 1024):
            torch.cuda.reset_peak_memory_stats()
            with contextlib.suppress(torch.OutOfMemoryError):
                update(optimizer, model(batch(rows).cuda()).sum())
            peaks.append(torch.cuda.max_memory_allocated())
        trace = [(each["action"], each["size"]) for each in torch.cuda.memory._snapshot()["device_traces"][0]]
        print(json.dumps({"peaks": peaks, "refusals": refusals, "trace": trace, "stats": torch.cuda.memory_stats()}))
    """)
    bare, observed = bench.bare(cuda_python(), script), bench.run(cuda_python(), script)

    assert observed.printed == bare.printed
    assert len(bare.printed["refusals"]) == 1
    assert observed.gpu["peak_allocated_bytes"] == max(bare.printed["peaks"])


def test_a_killed_job_keeps_its_peak(bench, machine_with_cards):
    machine_with_cards(8 * GIB)
    script = bench.script(
        TWO_PARTS + "    print(torch.cuda.max_memory_allocated(), flush=True)\n    __import__('os').abort()"
    )
    result = bench.run(cuda_python(), script)

    assert result.gpu["peak_allocated_bytes"] == pytest.approx(result.printed, rel=0.03)


def test_whyoom_does_not_start_cuda(bench, machine_with_cards):
    machine_with_cards(8 * GIB)
    result = bench.run(cuda_python(), JOBS / "healthy" / "saliency.py")

    assert (result.outcome["status"], result.gpus) == ("finished", {})


def test_the_cuda_build_without_any_gpu_gets_the_hosts_report(bench):
    env = {**STEADY, "CUDA_VISIBLE_DEVICES": ""}
    result = bench.run(cuda_python(), JOBS / "faulty" / "inference_with_grad.py", env=env)

    assert (result.causes, result.finding["pool"], result.gpus) == (["eval-with-grad"], "host", {})
    result.assert_accounted_for()


@pytest.mark.parametrize("way", ["cudaMalloc cudaFree", "cuMemAlloc_v2 cuMemFree_v2", "cuMemCreate cuMemRelease"])
def test_any_program_gets_its_peak_and_its_failing_request(bench, machine_with_cards, way):
    machine_with_cards(GIB)
    source = bench.script(
        """
        #include <dlfcn.h>
        #include <stddef.h>

        int main(int count, char **arguments)
        {
            void *cuda = dlopen("libcuda.so.1", RTLD_NOW), *buffers[3];
            const char *way = arguments[1];
            int (*take)(void **, size_t, int *, long) = dlsym(cuda, way), on_the_first_device[8] = {1, 0, 1, 0};
            int (*give)(void *) = dlsym(cuda, arguments[2]);
            take(&buffers[0], 300 << 20, on_the_first_device, 0), take(&buffers[1], 400 << 20, on_the_first_device, 0);
            give(buffers[0]);
            return take(&buffers[2], 600 << 20, on_the_first_device, 0);
        }
        """,
        "job.c",
    )
    assert bench.bare("cc", source, "-ldl", "-o", "job").status == 0
    result = bench.run("./job", *way.split())

    failure = result.outcome["failure"]
    assert (result.outcome["ran_out_of"], result.gpu["peak_allocated_bytes"]) == ("gpu", 700 * MIB)
    assert (failure["requested_bytes"], failure["allocated_bytes"]) == (600 * MIB, 400 * MIB)
