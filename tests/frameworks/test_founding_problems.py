"""Each problem gets its answer and its cure in its own framework, with no edit to the script."""

import pytest
from bench import MIB, STEADY, shed
from cases import CASES, FOUNDING_PROBLEMS
from evidence import assert_found_again, causes_under
from runtimes import EXAMPLES, runtime

_SLOW = ("pytensor.phases", "mxnet.records")


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=pytest.mark.slow) if name in _SLOW else name for name in FOUNDING_PROBLEMS]
)
def test_the_cause_is_named_and_its_remedy_sheds_the_waste(bench, name):
    *_, cause, remedy = FOUNDING_PROBLEMS[name]
    fixed = CASES[f"{name}.cured"].run(bench)  # first, because Theano compiles once
    faulty, remedied = CASES[name].run(bench), CASES[name].under("--remedy", remedy).run(bench)

    assert (faulty.causes, fixed.causes) == ([cause], [])
    assert shed(faulty, remedied) > 0.6 * shed(faulty, fixed)
    assert remedied.stdout == faulty.stdout == fixed.stdout != ""
    assert [(each["name"], each["count"] > 0) for each in remedied.report["remedies"]] == [(remedy, True)]


@pytest.mark.parametrize("cause", causes_under("jax", "jax_cuda", "jax_current", "mxnet"))
def test_a_cause_is_found_again(bench, cause):
    assert_found_again(bench, cause)


@pytest.mark.slow
def test_a_larger_budget_leaves_a_longer_queue_in_mxnet(bench):
    remedies = ("bound-queue", "bound-queue:budget=1GiB")
    short, long = (CASES["mxnet.queue"].under("--remedy", remedy).run(bench) for remedy in remedies)

    assert shed(long, short) > 200 * MIB


def test_theano_at_a_limit_shows_the_training_function_at_the_failure(bench, said):
    command = [runtime("theano"), EXAMPLES / "theano_phases.py"]
    limit = bench.run(*command, "--fixed", env=STEADY).host["peak_bytes"] + 80 * MIB
    result = bench.run("--limit", limit, *command, env=STEADY)

    assert (result.causes, result.finding["holder"]) == (["phase-leftovers", "host-limit"], "train")
    said(result.outcome["summary"])
    assert result.outcome["failure"]["ledger"]["held"] > 200 * MIB


def test_jax_grows_on_demand_even_where_the_environment_says_otherwise(bench):
    command = ["--gpu", "t4", runtime("jax_cuda"), EXAMPLES / "jax_embedding.py"]
    insists = {"XLA_PYTHON_CLIENT_PREALLOCATE": "true"}
    remedied = bench.run("--remedy", "grow-on-demand", *command, env=insists)

    assert (remedied.causes, remedied.stdout) == ([], "(500, 128) gpu\n")
    assert remedied.gpu["peak_reserved_bytes"] == 2 * MIB
    assert "XLA_PYTHON_CLIENT_PREALLOCATE=true" in remedied.report["remedies"][0]["summary"]


def test_a_jax_without_its_plugin_says_so(bench, said):
    result = bench.run("--gpu", "t4", runtime("jax"), EXAMPLES / "jax_embedding.py")

    assert (result.status, result.report["prediction"]["verdict"]) == (0, "unknown")
    (note,) = [note for note in result.report["notes"] if "plugin" in note]
    said(note)
