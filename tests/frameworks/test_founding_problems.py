"""Each problem gets its answer and its cure in its own framework, with no edit to the script."""

import pytest
from bench import MIB, STEADY, marked_line, shed
from runtimes import EXAMPLES, runtime

PROBLEMS = {
    "julia": ("julia", ["finalizers.jl"], "uncollected-garbage", "paced-gc"),
    "r": ("r", ["finalizers.R"], "uncollected-garbage", "paced-gc"),
    "mxnet records": ("mxnet", ["mxnet_records.py"], "loader-buffers", "loader-budget"),
    "mxnet queue": ("mxnet", ["mxnet_queue.py"], "run-ahead", "bound-queue"),
    "theano": ("theano", ["theano_phases.py"], "phase-leftovers", "release-between-phases"),
    "pytensor": ("pytensor", ["theano_phases.py", "pytensor"], "phase-leftovers", "release-between-phases"),
    "tf.data": ("tensorflow", ["tf_pipeline.py", "prefetch"], "loader-buffers", "loader-budget"),
}


@pytest.mark.parametrize(("name", "job", "cause", "remedy"), PROBLEMS.values(), ids=PROBLEMS)
def test_the_cause_is_named_and_its_remedy_sheds_the_waste(bench, name, job, cause, remedy):
    command = [runtime(name), EXAMPLES / job[0], *job[1:]]
    fixed = bench.run(*command, "--fixed", env=STEADY)  # first, because Theano compiles once
    faulty, remedied = bench.run(*command, env=STEADY), bench.run("--remedy", remedy, *command, env=STEADY)

    assert (faulty.causes, fixed.causes) == ([cause], [])
    assert faulty.finding["bytes"] == pytest.approx(shed(faulty, fixed), rel=0.3)
    assert shed(faulty, remedied) > 0.6 * shed(faulty, fixed)
    assert remedied.stdout == faulty.stdout == fixed.stdout != ""
    assert [(each["name"], each["count"] > 0) for each in remedied.report["remedies"]] == [(remedy, True)]
    faulty.assert_accounted_for()


def test_in_r_a_smaller_batch_needs_more(bench):
    small, large = (bench.run(runtime("r"), EXAMPLES / "finalizers.R", batch) for batch in (32, 128))

    assert shed(small, large) == pytest.approx(150 * 4 * MIB, rel=0.1)
    assert "4.0 MiB from each of about 199 steps" in small.finding["evidence"][1]


def test_mxnet_is_not_told_to_lower_a_setting_that_does_nothing(bench):
    result = bench.run(runtime("mxnet"), EXAMPLES / "mxnet_records.py", "--shallow", env=STEADY)

    assert result.host["ledger"]["loader"] > 16 * 36 * MIB
    assert 'dtype="uint8"' in result.finding["fix"]
    assert any("`prefetch_buffer`" in fact and "do not" in fact for fact in result.finding["evidence"])


def test_theano_at_a_limit_shows_the_training_function_at_the_failure(bench):
    command = [runtime("theano"), EXAMPLES / "theano_phases.py"]
    limit = bench.run(*command, "--fixed", env=STEADY).host["peak_bytes"] + 80 * MIB
    result = bench.run("--limit", limit, *command, env=STEADY)

    assert (result.causes, result.finding["holder"]) == (["phase-leftovers", "host-limit"], "train")
    assert "in evaluation" in result.outcome["summary"]
    assert result.outcome["failure"]["ledger"]["held"] > 200 * MIB


@pytest.mark.parametrize("stage", ["shuffle", "cache", "autotune"])
def test_other_stages_of_tf_data(bench, stage):
    script = EXAMPLES / "tf_pipeline.py"
    result = bench.run(runtime("tensorflow"), script, stage, env=STEADY)

    assert result.causes == ["loader-buffers"] * (stage != "autotune")
    if stage != "autotune":
        assert result.finding["where"]["line"] == marked_line(script, f"images.{stage}(")
        assert result.finding["bytes"] == pytest.approx(600 * MIB, rel=0.15)


def test_jax_preallocates_on_a_virtual_card_unless_it_grows_on_demand(bench):
    command = ["--gpu", "t4", runtime("jax_cuda"), EXAMPLES / "jax_embedding.py"]
    insists = {"XLA_PYTHON_CLIENT_PREALLOCATE": "true"}
    faulty, remedied = bench.run(*command), bench.run("--remedy", "grow-on-demand", *command, env=insists)

    assert (faulty.causes, remedied.causes) == (["preallocation"], [])
    assert faulty.stdout == remedied.stdout == "(500, 128) gpu\n"
    assert faulty.gpu["peak_reserved_bytes"] == pytest.approx(0.75 * faulty.gpu["capacity_bytes"], rel=0.01)
    assert faulty.gpu["peak_allocated_bytes"] == faulty.gpu["ledger"]["held"] == 500 * 128 * 4
    assert remedied.gpu["peak_reserved_bytes"] == 2 * MIB
    assert "harmless unless" in faulty.finding["evidence"][1]
    assert "overriding XLA_PYTHON_CLIENT_PREALLOCATE=true" in remedied.report["remedies"][0]["summary"]
    assert faulty.report["prediction"]["fits"]


def test_a_jax_that_cannot_start_on_a_virtual_card_says_so(bench):
    result = bench.run("--gpu", "t4", runtime("jax"), EXAMPLES / "jax_embedding.py")

    assert result.outcome["summary"].startswith("No prediction")
    assert any("cannot start on a virtual card" in note for note in result.report["notes"])
