"""What a job reads back from a virtual card."""

import json
import re

import pytest
from bench import JOBS, cuda_python

CUDA = JOBS / "cuda"


def test_integers_and_masks_are_the_cpus_and_steer_nothing(bench):
    result = bench.predict("t4", CUDA / "integers.py")

    assert result.printed == {"differing": [], "missed": []}
    assert result.report["prediction"]["steered"] == []


def test_placeholders_are_finite_take_upper_bounds_and_are_listed_where_they_steer(bench):
    script = CUDA / "placeholders.py"
    result = bench.predict("t4", script)

    assert result.printed == {
        "loss": 1,
        **dict.fromkeys(("selected", "distinct", "counted"), 4000 * 8),
        **dict.fromkeys(("selected of many", "large mask"), 1 << 26),
        **dict.fromkeys(("finite", "permutation", "generator untouched", "forgotten"), True),
        "routed": [4000 * 2 // 8] * 8,
        "encoded": [2, 8, 64],
        "rows": [[5, 17, 900]],
    }
    lines = enumerate(script.read_text().splitlines(), 1)
    marked = {(number, match[1]) for number, line in lines if (match := re.search(r"  # (\w+)$", line))}
    steered = result.report["prediction"]["steered"]
    assert {(each["where"]["line"], each["how"]) for each in steered} == marked
    assert "len(scores[scores > 1])  # shape  (a shape)" in result.stderr


@pytest.mark.slow
def test_following_values_changes_no_allocation(bench, machine_with_cards):
    script = bench.script("""
        import itertools, json, torch
        from torch import nn

        torch.cuda.memory._record_memory_history(context=None)
        layer = nn.TransformerEncoderLayer(32, 4, 64, batch_first=True)
        model = nn.Sequential(nn.Embedding(50, 32), layer, nn.Conv1d(16, 16, 3), nn.BatchNorm1d(16)).cuda()
        optimizer = torch.optim.AdamW(model.parameters())
        for step in range(3):
            ids = torch.randint(50, (8, 16), device="cuda")
            with torch.autocast("cuda", enabled=step == 1):
                output = model(ids)
                loss = (output * (ids > 3)[..., None] + 2 * output).sum() / (ids != 0).sum()
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1)
            optimizer.step()
            optimizer.zero_grad(set_to_none=step == 0)
        trace = torch.cuda.memory._snapshot()["device_traces"][0]
        # Blocks that are freed together may go in any order.
        runs = itertools.groupby(trace, lambda each: each["action"].startswith("free"))
        print(json.dumps([(sorted if frees else list)(each["size"] for each in run) for frees, run in runs]))
    """)
    followed = bench.predict("t4", script).printed
    machine_with_cards(16 << 30)
    plain = json.loads(bench.bare(cuda_python(), script).stdout)

    assert len(plain) > 300
    assert followed == plain
