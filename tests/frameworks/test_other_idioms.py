"""Causes that belong to one framework, in a second way of writing them."""

import pytest
from bench import MIB, STEADY, marked_line, shed
from runtimes import JOBS, runtime


def test_keras_predict_is_named_at_the_users_call(bench):
    script, plain = JOBS / "keras_predict.py", {**STEADY, "TF_ENABLE_ONEDNN_OPTS": "0"}
    faulty, cured = (bench.run(runtime("tensorflow"), script, *more, env=plain) for more in ([], ["--fixed"]))
    pooled = bench.run(runtime("tensorflow"), script, env=STEADY)

    assert (faulty.causes, cured.causes) == (["outputs-piled-up"], [])
    assert faulty.finding["where"]["line"] == marked_line(script)
    assert "predict_on_batch" in faulty.finding["fix"]
    assert faulty.finding["bytes"] == pytest.approx(shed(faulty, cured), rel=0.3)
    assert (pooled.causes, pooled.finding["where"]) == (faulty.causes, faulty.finding["where"])
    assert pooled.host["ledger"]["cached"] == pytest.approx(shed(pooled, faulty), rel=0.2)


def test_a_hybridized_mxnet_learner_runs_ahead(bench):
    script = JOBS / "mxnet_learner.py"
    result = bench.run(runtime("mxnet"), script, env=STEADY)

    assert result.causes == ["run-ahead"]
    assert result.finding["where"]["line"] == marked_line(script)


def test_a_share_that_the_script_sets_for_jax_is_waste_only_if_it_goes_unused(bench):
    command = ["--gpu", "t4", "--gpu-memory", "1GiB", runtime("jax_cuda"), JOBS / "jax_state.py"]
    generous, close = bench.run(*command, 0.8), bench.run(*command, 0.35)

    assert (generous.causes, close.causes) == (["preallocation"], [])
    assert generous.finding["bytes"] == pytest.approx(0.8 * 1024 * MIB - 256 * MIB, rel=0.05)
    assert close.gpu["peak_allocated_bytes"] == 256 * MIB
