"""Snapshots that PyTorch itself wrote, on the virtual card, against what its allocator counted."""

import pytest
from bench import GIB, JOBS, MIB, Bench, cuda_python, marked_line
from torch_snapshots import explained

JOB = JOBS / "cuda" / "snapshots.py"
WEIGHTS = 6 * 1025 * 1024 * 4
CHURNED = ["churned", "midway", "expandable", "both_kinds_of_segment", "unsplit", "rounded_up", "two_cards"]
HEALTHY = ["healthy", "healthy_midway", "no_trace", "ring_buffer", "micro_batches", "unrolled", "filled_in_one_go"]


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    """Gives a scene's report, once its peaks have proved to be the allocator's own."""
    bench = Bench(tmp_path_factory.mktemp("scenes"))
    bench.install_cards(tmp_path_factory.mktemp("cards"), 4 * GIB, 2)
    counts = bench.bare(cuda_python(), JOB).printed

    def report_of(name, exact=True):
        if name.startswith("without_") and name not in counts:
            pytest.skip("this PyTorch has no skip_actions")
        result = explained((bench.folder / f"{name}.pickle").read_bytes())
        peaks = [[pool["peak_allocated_bytes"], pool["peak_reserved_bytes"]] for pool in result.gpus.values()]
        assert (peaks == [each for each in counts[name] if any(each)]) == exact
        return result

    return report_of


@pytest.mark.parametrize("name", [*CHURNED, *HEALTHY, "without_requests_to_free"])
def test_peaks_are_exact_and_raise_no_alarm(scene, name):
    result = scene(name)

    assert (result.causes, result.outcome["status"]) == ([], "unknown")


@pytest.mark.parametrize("name", ["healthy", "healthy_midway"])
def test_owners_are_found_even_for_blocks_from_before_the_trace(scene, name):
    pool, batch = scene(name).gpu, 32 * MIB

    assert (pool["ledger"]["parameters"], pool["ledger"]["optimizer"]) == (WEIGHTS, 2 * WEIGHTS)
    assert pool["ledger"]["activations"] == pytest.approx(12 * batch, rel=0.01)
    assert (pool["ledger"]["inputs"], pool["stage"], pool["growth"]) == (batch, "backward", None)


@pytest.mark.parametrize(
    ("name", "cause", "status"),
    [
        ("graphs_kept", "graph-retained", "unknown"),
        ("evaluated_with_grad", "eval-with-grad", "unknown"),
        ("outputs_kept", "outputs-piled-up", "out_of_memory"),
        ("batch_too_large", "activations-too-large", "out_of_memory"),
        ("giant", "giant-tensor", "out_of_memory"),
    ],
)
def test_a_fault_is_named_with_its_line(scene, name, cause, status):
    result = scene(name)

    assert (result.causes, result.outcome["status"], result.finding["certainty"]) == ([cause], status, "likely")
    assert result.finding["where"]["line"] == marked_line(JOB, f"# {name}")


@pytest.mark.parametrize(
    ("name", "cause"),
    [("model_too_large", "model-state-too-large"), ("capped", "allocator-cap"), ("stranded", "fragmentation")],
)
def test_a_cause_that_has_no_one_line_is_named(scene, name, cause):
    assert scene(name).causes == [cause]


def test_growth_has_its_rate(scene):
    assert scene("outputs_kept").gpu["growth"]["bytes_per_step"] == pytest.approx(32 * MIB, rel=0.01)


def test_a_failure_from_fragmentation_has_its_figures(scene):
    result = scene("fragmented")
    failure = result.outcome["failure"]

    assert (result.causes, result.finding["bytes"]) == (["fragmentation"], 1500 * MIB)
    assert (failure["requested_bytes"], failure["largest_free_block_bytes"]) == (1200 * MIB, 100 * MIB)


def test_a_refusal_that_the_job_outlived_is_no_failure(scene):
    result = scene("survived")

    assert (result.outcome["failure"], result.causes) == (None, [])
    assert [each["requested_bytes"] for each in result.outcome["survived"]] == [8000 * MIB]


def test_a_trace_without_its_frees_is_not_believed(scene, said):
    result = scene("without_frees", exact=False)

    assert result.gpu["ledger"]["optimizer"] == 2 * WEIGHTS
    said(result.report["notes"][0])
