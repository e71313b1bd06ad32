"""A holder has the name that the user would give it, and its finding is at the user's statement."""

import pytest
from bench import JOBS, STEADY, marked_line

HIDING_PLACES = JOBS / "faulty" / "hiding_places.py"


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def only_finding(bench, script, kind):
    """It must be at the line that is marked with the kind."""
    result = bench.run(script, kind, env=STEADY)
    (marked,) = [number for number, line in enumerate(script.read_text().splitlines(), 1) if line.endswith(f"# {kind}")]

    assert len(result.causes) == 1, result.stderr
    assert (result.finding["where"]["file"], result.finding["where"]["line"]) == (str(script), marked)
    return result.finding


@pytest.mark.parametrize(
    ("kind", "cause", "holder", "cure"),
    [
        ("context", "graph-retained", "ctx.results", "save_for_backward"),
        ("thread", "stale-models", "each thread in monitor()", "join"),
        slow("context_cycle", "uncollected-garbage", "ctx.sine", "save_for_backward"),
        slow("executor", "outputs-piled-up", "pool", "submit"),
        slow("queued", "outputs-piled-up", "to_write", "maxsize"),
        slow("simply_queued", "outputs-piled-up", "to_write", "maxsize"),
    ],
)
def test_a_keeper_has_its_own_cure(bench, kind, cause, holder, cure):
    finding = only_finding(bench, HIDING_PLACES, kind)

    assert (finding["cause"], finding["holder"]) == (cause, holder)
    assert cure in finding["fix"]


@pytest.mark.parametrize(
    ("kind", "holder"),
    [
        ("thread_local", "state.results"),
        ("partial", 'log.keywords["into"]'),
        slow("futures", "pending"),
        slow("class_attribute", "Recorder.seen"),
        slow("generator", "earlier"),
        slow("coroutine", "sink → received in collecting()"),
    ],
)
def test_outputs_are_found_in_the_standard_librarys_objects(bench, kind, holder):
    finding = only_finding(bench, HIDING_PLACES, kind)

    assert (finding["cause"], finding["holder"]) == ("outputs-piled-up", holder)


@pytest.mark.parametrize("kind", ["by_stage", *map(slow, ("callback", "metric", "collection", "table"))])
def test_a_leak_under_lightning_is_at_the_users_statement(bench, kind):
    assert only_finding(bench, JOBS / "idioms" / "lightning_hooks.py", kind)["cause"] == "outputs-piled-up"


@pytest.mark.parametrize("kind", ["helper", *map(slow, ("callback", "static", "metric", "returned"))])
def test_a_leak_under_the_trainer_is_at_the_users_statement(bench, kind):
    finding = only_finding(bench, JOBS / "idioms" / "trainer_hooks.py", kind)

    assert finding["cause"] == "outputs-piled-up"
    assert "batch_eval_metrics" not in finding["fix"]


@pytest.mark.slow
def test_what_the_trainer_gathers_itself_is_at_its_call(bench):
    script = JOBS / "idioms" / "trainer_metrics.py"
    finding = bench.run(script, "train", env=STEADY).finding

    assert finding["where"]["line"] == marked_line(script, "# train")
    assert "batch_eval_metrics" in finding["fix"]
