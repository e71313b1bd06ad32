"""Julia, R, MXNet, Theano, TensorFlow and JAX."""

import pytest
from bench import MIB, shed
from cases import FOUNDING_PROBLEMS
from replays import place, replay, with_its_cure


@pytest.mark.parametrize("name", FOUNDING_PROBLEMS)
def test_a_founding_problem_is_named_with_its_size(name):
    faulty, cured = with_its_cure(name)

    assert (faulty.causes, cured.causes) == ([FOUNDING_PROBLEMS[name][2]], [])
    assert faulty.finding["bytes"] == pytest.approx(shed(faulty, cured), rel=0.3)
    faulty.assert_accounted_for()


def test_in_r_a_smaller_batch_needs_more():
    assert shed(replay("r.batch_32"), replay("r.batch_128")) == pytest.approx(150 * 4 * MIB, rel=0.1)


def test_mxnet_is_not_told_to_lower_a_setting_that_does_nothing():
    result = replay("mxnet.records.shallow")

    assert result.host["ledger"]["loader"] > 16 * 36 * MIB
    assert next(iter(result.changes)) == "queue-bytes"


def test_a_hybridized_mxnet_learner_runs_ahead():
    result = replay("mxnet.learner")

    assert (result.causes, place(result.finding)) == (["run-ahead"], result.marked())


@pytest.mark.parametrize("stage", ["shuffle", "cache"])
def test_other_stages_of_tf_data(stage):
    result = replay(f"tensorflow.{stage}")

    assert (result.causes, place(result.finding)) == (["loader-buffers"], result.marked(f"images.{stage}("))
    assert result.finding["bytes"] == pytest.approx(600 * MIB, rel=0.15)
    assert replay("tensorflow.autotune").causes == []


@pytest.mark.parametrize("name", ["jax.history", "tensorflow.fit", "tensorflow.predict"])
def test_what_piles_up_is_named_at_the_users_line(name):
    faulty, cured = with_its_cure(name)

    assert (faulty.causes, place(faulty.finding), cured.causes) == (["outputs-piled-up"], faulty.marked(), [])
    assert faulty.finding["bytes"] == pytest.approx(shed(faulty, cured), rel=0.3)


def test_what_tensorflows_own_pool_keeps_is_cache():
    plain, pooled = replay("tensorflow.predict"), replay("tensorflow.predict.pooled")

    assert (pooled.causes, pooled.finding["where"]) == (plain.causes, plain.finding["where"])
    assert pooled.host["ledger"]["cached"] == pytest.approx(shed(pooled, plain), rel=0.2)


def test_jax_keeps_a_program_for_each_shape_and_each_static_argument():
    lengths, buckets, rates = (replay(f"jax.{kind}") for kind in ("lengths", "buckets", "rates"))

    assert (place(lengths.finding), place(rates.finding)) == (lengths.marked("# steps"), rates.marked("# decays"))
    assert lengths.finding["bytes"] == pytest.approx(shed(lengths, buckets), rel=0.4)


def test_jax_preallocates_three_quarters_of_a_card():
    result = replay("jax.embedding")

    assert result.gpu["peak_reserved_bytes"] == pytest.approx(0.75 * result.gpu["capacity_bytes"], rel=0.01)
    assert result.gpu["peak_allocated_bytes"] == result.gpu["ledger"]["held"] == 500 * 128 * 4
    assert result.prediction["fits"]


def test_a_share_that_the_script_sets_for_jax_is_waste_only_if_it_goes_unused():
    assert replay("jax.generous_share").finding["bytes"] == pytest.approx(0.8 * 1024 * MIB - 256 * MIB, rel=0.05)
    assert replay("jax.close_share").gpu["peak_allocated_bytes"] == 256 * MIB


def test_donation_saves_what_it_is_said_to():
    plain, cured = replay("jax.undonated"), replay("jax.undonated.cured")
    saved = plain.gpu["peak_allocated_bytes"] - cured.gpu["peak_allocated_bytes"]

    assert (plain.causes, cured.causes) == (["state-not-donated"], [])
    assert place(plain.finding) == plain.marked("# called")
    assert plain.finding["bytes"] == pytest.approx(saved, rel=0.1)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("jax.over_its_share", "allocator-cap"),
        ("jax.large_batch", "activations-too-large"),
        ("jax.large_state", "model-state-too-large"),
    ],
)
def test_a_jax_job_that_runs_out_is_told_why(name, cause):
    result = replay(name)

    assert (result.prediction["verdict"], result.causes) == ("does_not_fit", [cause])


def test_checkpointing_a_jax_layer_saves_about_what_was_said():
    before, after = replay("jax.large_batch"), replay("jax.large_batch.recomputed")
    (said,) = [each["bytes"] for each in before.finding["options"] if "jax.checkpoint" in each["text"]]

    assert said == pytest.approx(before.prediction["needs_bytes"] - after.prediction["needs_bytes"], rel=0.2)
