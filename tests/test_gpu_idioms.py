"""The causes that need a card, under Lightning, the Trainer, accelerate and a trainer class.

Most run as on a real card, which takes one run where a prediction that fails takes two.
"""

import pytest
from bench import GIB, JOBS, MIB, cuda_python, marked_line

IDIOMS = JOBS / "idioms"
CLASS = IDIOMS / "class_trainer.py"


def test_the_trainers_logits_fill_the_card_and_accumulation_moves_them_to_the_host(bench, machine_with_cards):
    machine_with_cards(480 * MIB)
    script = IDIOMS / "trainer_metrics.py"
    faulty, moved = (bench.run(cuda_python(), script, "evaluate", *more) for more in ([], ["--accumulate"]))

    assert (faulty.outcome["ran_out_of"], faulty.causes) == ("gpu", ["outputs-piled-up"])
    assert faulty.finding["where"]["line"] == marked_line(script, "# evaluate")
    assert "eval_accumulation_steps" in faulty.finding["fix"]
    assert (moved.outcome["status"], moved.causes, moved.finding["pool"]) == ("finished", ["outputs-piled-up"], "host")
    assert "eval_accumulation_steps" not in moved.finding["fix"]


@pytest.mark.parametrize(
    ("script", "arguments", "cause", "marker"),
    [
        pytest.param("lightning_large.py", [48], "activations-too-large", "# change this", id="lightning"),
        pytest.param("accelerate_large.py", [], "model-state-too-large", "# change this", id="accelerate"),
        pytest.param("class_trainer.py", ["pairs"], "giant-tensor", "# giant-tensor", id="pairs"),
        pytest.param("class_trainer.py", ["capped"], "allocator-cap", "# allocator-cap", id="capped"),
    ],
)
def test_running_out_is_explained_at_its_line(bench, machine_with_cards, script, arguments, cause, marker):
    machine_with_cards(15 * GIB)
    result = bench.run(cuda_python(), IDIOMS / script, *arguments)

    assert (result.outcome["ran_out_of"], result.causes) == ("gpu", [cause])
    assert result.finding["where"]["line"] == marked_line(IDIOMS / script, marker)


def test_gradients_that_are_cut_from_freed_logits_fragment_the_card(bench, machine_with_cards):
    machine_with_cards(4800 * MIB)
    result = bench.run(cuda_python(), CLASS, "steady")

    assert (result.outcome["ran_out_of"], result.causes) == ("gpu", ["fragmentation"])
    assert result.finding["bytes"] == pytest.approx(8192 * 32000 * 4, rel=0.05)


def test_a_neighbour_is_blamed_only_when_the_job_runs_out(bench, machine_with_cards, neighbour):
    machine_with_cards(7 * GIB)
    neighbour(1024)
    tight = bench.run(cuda_python(), CLASS, "steady")
    neighbour(2560)
    crowded = bench.run(cuda_python(), CLASS, "steady")

    assert (tight.outcome["status"], tight.causes) == ("finished", [])
    assert tight.gpu["peak_bytes"] > 0.85 * tight.gpu["capacity_bytes"]
    assert (crowded.outcome["ran_out_of"], crowded.causes) == ("gpu", ["other-process"])


def test_a_trainer_class_that_wraps_its_model_in_data_parallel(bench):
    result = bench.predict("t4:2", CLASS, "parallel")

    assert (result.causes, result.finding["pool"]) == (["device-imbalance"], "cuda:0")
    assert result.finding["where"]["line"] == marked_line(CLASS, "# device-imbalance")


def test_a_tensor_made_before_the_accelerator_leaves_a_context_on_the_first_card(bench):
    launch = ["-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes", 2]
    result = bench.predict("t4:2", *launch, IDIOMS / "accelerate_ranks.py")
    excess = result.gpus["cuda:0"]["peak_bytes"] - result.gpus["cuda:1"]["peak_bytes"]

    assert (result.causes, result.finding["pool"]) == (["stray-context"], "cuda:0")
    assert [(group["ranks"], group["causes"]) for group in result.report["ranks"]] == [
        ([1], ["stray-context"]),
        ([0], []),
    ]
    assert result.finding["bytes"] == pytest.approx(excess, rel=0.1)
