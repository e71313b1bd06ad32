"""PyTorch's own message, from the virtual card."""

import pytest
from bench import GIB, cuda_python
from messages import claims, explain


def test_a_real_message_gives_the_allocators_own_figures(bench):
    script = bench.script("""
        import json, torch
        torch.empty(6 << 30, dtype=torch.uint8, device="cuda")
        kept = torch.empty(1 << 30, dtype=torch.uint8, device="cuda")
        live = torch.cuda.memory_allocated()
        free, capacity = torch.cuda.mem_get_info()
        cached = torch.cuda.memory_reserved() - live
        print(json.dumps({"allocated": live, "cached": cached, "free": free, "capacity": capacity}), flush=True)
        torch.empty(10 << 30, dtype=torch.uint8, device="cuda")
    """)
    result = bench.run("--gpu", "t4", cuda_python(), "-I", script)  # -I keeps the probe out
    pasted = explain(result.stderr.partition("\nPrediction")[0])

    assert claims(pasted) == ["fragmentation", "giant-tensor"]
    for outcome in (pasted["outcome"], result.outcome):
        found = {name: outcome["failure"][f"{name}_bytes"] for name in (*result.printed, "requested")}
        assert found == pytest.approx({**result.printed, "requested": 10 * GIB}, rel=0.002)
