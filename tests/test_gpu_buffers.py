"""Memory that libraries set aside around a GPU: pinned blocks, workspaces, and each rank's weights on the host."""

import pytest
from bench import GIB, JOBS, MIB, STEADY, TWO_RANKS, marked_line

PINNED, CONVOLVED = JOBS / "cuda" / "pinned.py", JOBS / "cuda" / "convolved.py"


@pytest.mark.parametrize(
    ("kind", "marker", "taken", "needed"),
    [("lengths", "# loads", 64 + 128 + 256 + 512, 2 * 258), ("offload", "# offloads", 4 * 256, 4 * 133)],
    ids=["lengths", "offload"],
)
def test_pinned_blocks_that_are_rounded_up_are_named(bench, kind, marker, taken, needed):
    result = bench.predict("t4", PINNED, kind, env=STEADY)

    assert (result.causes, result.finding["pool"]) == (["pinned-memory"], "host")
    assert result.finding["where"]["line"] == marked_line(PINNED, marker)
    assert result.finding["bytes"] == pytest.approx((taken - needed) * MIB, rel=0.05)


def test_pinned_batches_that_fill_their_blocks_are_no_fault(bench):
    result = bench.predict("t4", PINNED, "even", env=STEADY)

    assert (result.outcome["status"], result.causes) == ("finished", [])


@pytest.mark.parametrize(("kind", "marker"), [("loop", "# trains"), ("class", "# upscales")], ids=["loop", "class"])
def test_a_workspace_that_sets_the_peak_is_named_and_the_cap_removes_it(bench, kind, marker):
    result = bench.predict("a100-40gb", CONVOLVED, kind)
    capped = bench.predict("a100-40gb", CONVOLVED, kind, env={"CUDNN_CONV_WSCAP_DBG": "128"})

    assert (result.causes, capped.causes) == (["library-workspace"], [])
    assert result.finding["where"]["line"] == marked_line(CONVOLVED, marker)
    saved = result.gpu["peak_allocated_bytes"] - capped.gpu["peak_allocated_bytes"]
    assert result.finding["bytes"] == pytest.approx(saved, rel=0.05)


def test_a_workspace_that_is_small_beside_the_activations_is_no_fault(bench):
    result = bench.predict("a100-40gb", CONVOLVED, "deep")

    assert result.gpu["ledger"]["workspace"] > GIB
    assert result.causes == []


def test_ranks_that_each_build_the_model_on_the_host_are_named(bench):
    script = JOBS / "cuda" / "built_on_the_host.py"
    result = bench.predict("t4:2", *TWO_RANKS, script, env=STEADY)

    assert (result.causes, result.finding["pool"]) == (["per-rank-copy"], "host")
    assert result.finding["where"]["line"] == marked_line(script)
    assert result.finding["bytes"] == pytest.approx(2 * 640 * MIB, rel=0.25)


def test_pinned_memory_is_shared_as_the_drivers_is_and_still_has_its_holder(bench):
    script = bench.script("""
        import torch
        model, outputs = torch.nn.Linear(1024, 4096).cuda(), []
        with torch.no_grad():
            for _ in range(50):
                y = model(torch.ones(1024, 1024, device="cuda"))
                outputs.append(y.to("cpu", non_blocking=True))  # change this
        print(next(int(line.split()[1]) for line in open("/proc/self/status") if line.startswith("RssShmem")))
    """)
    result = bench.predict("t4", script, env=STEADY)

    assert result.printed >= 800 * 1024
    assert (result.finding["cause"], result.finding["holder"]) == ("outputs-piled-up", "outputs")
    assert result.finding["where"]["line"] == marked_line(script)
    assert result.finding["bytes"] == pytest.approx(800 * MIB, rel=0.05)
    result.assert_accounted_for()


def test_a_refusal_of_pinned_memory_is_the_hosts(bench):
    result = bench.predict("t4", bench.script("import torch; torch.empty(1 << 44, dtype=torch.uint8, pin_memory=True)"))

    assert (result.outcome["ran_out_of"], result.outcome["failure"]["requested_bytes"]) == ("host", 1 << 44)
    assert "page-locked" in result.outcome["summary"]
