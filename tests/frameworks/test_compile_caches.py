import pytest
from bench import STEADY, marked_line, shed
from runtimes import JOBS, runtime

SCRIPT = JOBS / "jax_shapes.py"


def test_jax_keeps_a_program_for_each_shape_but_buckets_are_no_fault(bench):
    lengths, buckets = (bench.run(runtime("jax"), SCRIPT, kind, env=STEADY) for kind in ("lengths", "buckets"))

    assert (lengths.causes, buckets.causes) == (["compile-cache-growth"], [])
    assert lengths.finding["where"]["line"] == marked_line(SCRIPT, "# steps")
    assert lengths.finding["bytes"] == pytest.approx(shed(lengths, buckets), rel=0.4)


def test_in_jax_a_static_argument_that_changes_is_compiled_for_too(bench):
    result = bench.run(runtime("jax"), SCRIPT, "rates", env=STEADY)

    assert result.causes == ["compile-cache-growth"]
    assert result.finding["where"]["line"] == marked_line(SCRIPT, "# decays")
    assert "Python value" in result.finding["summary"]
