"""What a trial may conclude, and what advice may promise."""

import json

import pytest
from bench import GIB, WHYOOM, cuda_python

# Past a batch of 1, it comes to an operator that the card lacks.
BATCHES = """
    import sys, torch
    with torch.device("cuda"):
        model = torch.nn.Sequential(*[torch.nn.Linear(1024, 1024) for _ in range(16)])
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        batch = int(sys.argv[1])
        for _ in range(2):
            hidden = model(torch.randn(batch, 1024, 1024))
            if batch > 1:
                hidden = torch.fft.rfft(hidden).real
            hidden.mean().backward()
            optimizer.step()
"""


def prediction_of(bench, text, *arguments):
    result = bench.predict("t4", bench.script(text), *arguments)
    return result, result.report["prediction"]


def test_the_operator_that_the_card_lacks_is_named(bench):
    result, prediction = prediction_of(bench, BATCHES, 2)
    (operator,) = prediction["failed_operators"]

    assert (prediction["verdict"], prediction["needs_bytes"]) == ("unknown", None)
    assert (operator["name"], operator["where"]["source"]) == ("_fft_r2c", "hidden = torch.fft.rfft(hidden).real")
    assert "cannot run the operator `_fft_r2c` (job.py:10)" in result.outcome["summary"]


def test_nothing_is_built_on_a_second_run_that_the_card_failed(bench):
    result, prediction = prediction_of(bench, BATCHES, 300)

    assert (prediction["verdict"], prediction["complete"], prediction["large_enough"]) == ("does_not_fit", False, [])
    assert "should fit" not in result.finding["fix"] and "enough" not in result.finding["fix"]
    assert any("second run did not measure" in note and "_fft_r2c" in note for note in result.report["notes"])


def test_a_sweep_of_failures_has_no_largest_value(bench):
    options = ["--gpu", "t4", "--vary", "batch=1,2,300", "--largest", "batch", "--json", "sweep.json"]
    result = bench.bare(*WHYOOM, "sweep", *options, "--", cuda_python(), bench.script(BATCHES), "{batch}")
    (largest,) = json.loads((bench.folder / "sweep.json").read_text())["largest"]

    assert largest["value"] is None
    assert "No largest batch was found: 1 fits" in result.stdout and "_fft_r2c" in result.stdout


def test_a_jobs_own_error_in_an_operator_is_not_the_cards(bench):
    job = "import torch; torch.ones(3, 4, device='cuda') @ torch.ones(5, 6, device='cuda')"
    result, prediction = prediction_of(bench, job)

    assert prediction["failed_operators"] == []
    assert "the job did not run to its end" in result.outcome["summary"]


@pytest.mark.parametrize(
    ("edges", "nodes", "verdict"),
    [
        ("torch.arange(17_000_000).cuda()", "int(edges.cpu().numpy().max())", "unknown"),
        ("torch.arange(17_000_000, device='cuda')", "edges.max().item() + 1", "unknown"),
        ("torch.arange(9_000_000, device='cuda')", "edges.max().item() + 1", "does_not_fit"),
        ("torch.randn(17_000_000, 2, device='cuda').argmax(1)", "len(edges.cpu()) // 100", "fits"),
    ],
    ids=["read on the host", "read as a number", "few enough", "predictions"],
)
def test_a_size_from_indices_too_many_to_follow_gives_no_verdict(bench, edges, nodes, verdict):
    job = f"import torch\nedges = {edges}\nnodes = {nodes}\ntorch.empty(nodes, 1024, device='cuda')"
    _, prediction = prediction_of(bench, job)

    assert prediction["verdict"] == verdict
    assert [each["where"]["line"] for each in prediction["steered"] if each["lost"]] == [3] * (verdict == "unknown")


@pytest.mark.parametrize(
    ("work", "verdict"),
    [("pass", "unknown"), ("model(x).sum().backward()", "unknown"), ("with torch.no_grad(): model.eval()(x)", "fits")],
    ids=["nothing", "no step", "only evaluates"],
)
def test_a_job_that_ends_without_training_has_no_verdict(bench, work, verdict):
    job = f"""
        import torch
        model, x = torch.nn.Linear(1024, 1024).cuda(), torch.ones(8, 1024).cuda()
        optimizer = torch.optim.Adam(model.parameters())
        {work}
    """
    result, prediction = prediction_of(bench, job)

    assert (result.outcome["status"], prediction["verdict"]) == ("finished", verdict)
    assert ("Nothing wasted" in result.outcome["summary"]) == (verdict == "fits")


def options_of(result):
    return [option for finding in result.report["findings"] for option in finding["options"]]


def option(result, words):
    (found,) = [each for each in options_of(result) if words in each["text"]]
    return found


def saved(before, after):
    return before.report["prediction"]["least_bytes"] - after.report["prediction"]["least_bytes"]


def test_a_cure_that_only_moves_the_peak_says_that_it_is_too_small(bench):
    script = bench.script("""
        import sys, torch
        with torch.device("cuda"):
            layers = [torch.nn.Sequential(torch.nn.Linear(4096, 4096), torch.nn.GELU()) for _ in range(52)]
            model = torch.nn.Sequential(*layers)
            optimizer = torch.optim.AdamW(model.parameters(), fused="fused" in sys.argv or None)
            for _ in range(3):
                model(torch.randn(4, 900, 4096)).mean().backward()
                optimizer.step()
                optimizer.zero_grad()
    """)
    plain, fused = bench.predict("t4", script), bench.predict("t4", script, "fused")

    assert (option(plain, "fused")["enough"], fused.report["prediction"]["fits"]) == (False, False)
    assert option(plain, "fused")["bytes"] == pytest.approx(saved(plain, fused), abs=0.1 * GIB)
    assert options_of(plain)[0]["enough"] and not any("fused" in each["text"] for each in options_of(fused))


BLOCKS = """
    import sys, torch
    from torch import nn
    from torch.utils.checkpoint import checkpoint

    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            norm = nn.GroupNorm(4, 1024) if "groups" in sys.argv else nn.LayerNorm(1024)
            self.inner = nn.Sequential(norm, nn.Linear(1024, 4096), nn.GELU(), nn.Linear(4096, 1024))

        def forward(self, x):
            return x + (checkpoint(self.inner, x, use_reentrant=False) if "recomputes" in sys.argv else self.inner(x))

    with torch.device("cuda"):
        model = nn.Sequential(*[Block() for _ in range(12)])
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        for _ in range(2):
            with torch.autocast("cuda", enabled="autocast" in sys.argv):
                loss = model(torch.randn(int(sys.argv[1]), 1024)).mean()
            loss.backward()
            optimizer.step()
"""


def test_the_saving_of_autocast_is_near_what_it_gives_and_no_promise(bench):
    script = bench.script(BLOCKS)
    plain, mixed = bench.predict("t4", script, 80_000), bench.predict("t4", script, 80_000, "autocast")

    assert option(plain, "autocast")["bytes"] == pytest.approx(saved(plain, mixed), rel=0.15)
    assert all("should" in each["text"] for each in options_of(plain))
    assert "batch norm and in-batch negatives would see only" in option(plain, "should fit")["text"]
    assert options_of(mixed) and not any("autocast" in each["text"] for each in options_of(mixed))


@pytest.mark.parametrize(("setting", "words"), [("recomputes", "checkpointing"), ("groups", "autocast")])
def test_what_is_on_already_or_would_not_help_is_not_offered(bench, setting, words):
    result = bench.predict("t4", bench.script(BLOCKS), 200_000, setting)

    assert options_of(result) and not any(words in each["text"] for each in options_of(result))


def test_a_pass_that_fails_under_no_grad_and_autocast_has_no_activations(bench):
    job = """
        import torch
        with torch.device("cuda"), torch.no_grad(), torch.autocast("cuda"):
            torch.nn.Sequential(*[torch.nn.Conv2d(8, 8, 1) for _ in range(3)])(torch.ones(1, 8, 16384, 16384))
    """
    result = bench.predict("t4", bench.script(job))

    assert "activations" not in result.outcome["failure"]["ledger"]
    assert option(result, "patches")["enough"]


@pytest.mark.parametrize(("gibibytes", "is_too_small"), [(8, False), (20, True)])
def test_waste_that_is_too_small_to_be_the_cure_says_so(bench, gibibytes, is_too_small):
    job = f"""
        import torch
        with torch.device("cuda"):
            model, rows = torch.nn.Linear(1024, 1024), []
            optimizer = torch.optim.SGD(model.parameters(), 0.1)
            for _ in range(8):
                rows.append(torch.ones(1 << 18, 1024)[0])
                model(torch.ones(8, 1024)).sum().backward()
                optimizer.step()
            torch.empty({gibibytes} << 30, dtype=torch.uint8)
    """
    result = bench.predict("t4", bench.script(job))

    assert (result.report["prediction"]["fits"], result.finding["cause"]) == (False, "view-pins-storage")
    assert any("probably not enough" in fact for fact in result.finding["evidence"]) == is_too_small


def test_training_passes_that_ran_out_and_were_outlived_are_no_pass_and_no_evaluation(bench):
    job = """
        import torch
        model = torch.nn.Sequential(*[torch.nn.Sequential(torch.nn.Linear(1024, 1024), torch.nn.GELU())] * 8).cuda()
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        for rows in (1 << 20, 1 << 19, 8, 8, 8):
            try:
                model(torch.ones(rows, 1024, device="cuda")).mean().backward()
                optimizer.step()
            except torch.OutOfMemoryError:
                pass
    """
    result, prediction = prediction_of(bench, job)

    assert (prediction["verdict"], result.causes) == ("fits_with_caveat", [])
    assert "2 times and went on, last in training" in result.outcome["summary"]


def test_a_job_that_runs_out_before_its_first_step_and_exits_quietly_does_not_fit(bench):
    job = """
        import contextlib, torch
        model = torch.nn.Linear(1024, 65536).cuda()
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        with contextlib.suppress(torch.OutOfMemoryError):
            model(torch.ones(1 << 17, 1024, device="cuda")).mean().backward()
            optimizer.step()
    """
    result, prediction = prediction_of(bench, job)

    assert (result.outcome["status"], prediction["verdict"]) == ("finished", "does_not_fit")
    assert prediction["least_bytes"] > 32 * GIB
