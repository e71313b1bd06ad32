"""Steps, owners and holders in JAX, Keras and MXNet."""

import os

import pytest
from bench import MIB, STEADY, marked_line
from runtimes import JOBS, runtime


@pytest.mark.parametrize(
    ("name", "job", "holder", "steps", "weights"),
    [("jax", "flax_history.py", "history", 30, 32), ("tensorflow", "keras_fit.py", "kept", 8, 64)],
)
def test_a_pile_of_outputs_is_found_beside_the_models_state(bench, name, job, holder, steps, weights):
    whole = bench.run(runtime(name), JOBS / job, env=STEADY)
    # Each of the first steps gets a look. JAX makes its state anew in every step, so a later one's may have no owner.
    early = bench.run("--steps", 2, runtime(name), JOBS / job, env=STEADY)

    assert (whole.causes, whole.finding["holder"], whole.outcome["steps"]) == (["outputs-piled-up"], holder, steps)
    assert whole.finding["where"]["line"] == marked_line(JOBS / job)
    copies = 2 if name == "jax" else 1  # a peak within its step has the old state beside the new
    assert 0.9 <= early.host["ledger"]["parameters"] / (weights * MIB) <= 1.1 * copies
    assert 0.9 <= early.host["ledger"]["optimizer"] / (2 * weights * MIB) <= 1.1 * copies
    whole.assert_accounted_for()


def test_gluon_has_steps_and_owners(bench):
    script = bench.script("""
        import mxnet as mx

        model = mx.gluon.nn.Dense(4096, in_units=4096)
        model.initialize()
        trainer = mx.gluon.Trainer(model.collect_params(), "adam")
        for step in range(100):
            with mx.autograd.record():
                loss = model(mx.nd.ones((256 + 4096 * (step == 3), 4096))).sum()
            loss.backward()
            trainer.step(1)
            mx.nd.waitall()
    """)
    result = bench.run("--steps", 5, runtime("mxnet"), script, env=STEADY)

    assert (result.outcome["status"], result.outcome["steps"]) == ("stopped", 5)
    assert [result.host["ledger"][owner] // MIB for owner in ("parameters", "gradients", "optimizer")] == [64, 64, 128]


def test_a_version_that_has_moved_its_internals_is_seen_from_outside(bench):
    script = bench.script("""
        import sys

        sys.path.insert(0, "future")
        import jax
        print("ran")
    """)
    bench.script("", "future/placeholder.py")
    bench.script('__version__ = "9.0"', "future/jax/__init__.py")
    result = bench.run(script)

    assert (result.stdout, result.outcome["status"]) == ("ran\n", "finished")
    assert any("jax 9.0" in note for note in result.report["notes"])


SMALL_JOBS = {
    "jax": "import jax\n\nprint(jax.jit(lambda x: x * 2)(jax.numpy.ones(3)))",
    "tensorflow": "import tensorflow as tf\n\nprint(tf.function(lambda x: x * 2)(tf.ones(3)))",
    "keras": "import tensorflow, keras\n\nprint(keras.layers.Dense(2)(keras.ops.zeros((1, 3))))",
    "mxnet": "import mxnet as mx\n\nnet = mx.gluon.nn.Dense(2)\nnet.initialize()\nprint(net(mx.nd.zeros((1, 3))))",
    "theano": "import theano\n\nx = theano.tensor.vector()\nprint(theano.function([x], -x, 'FAST_COMPILE')([1]))",
}


@pytest.mark.parametrize("name", SMALL_JOBS)
def test_an_exception_in_its_adapter_leaves_the_job_alone(bench, name):
    python = runtime("tensorflow" if name == "keras" else name)

    assert bench.sabotage(python, f"{name}.*", SMALL_JOBS[name], "--together") == {"all"}


@pytest.mark.trax
def test_trax_has_steps_and_parameters(bench):
    result = bench.run(runtime("trax"), JOBS / "trax_training.py", env={"PYTHONPATH": os.devnull})

    assert result.outcome["steps"] == 6
    assert result.host["ledger"]["parameters"] >= 32 * MIB
