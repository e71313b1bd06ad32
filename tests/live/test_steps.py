"""Steps and phases, in every style of loop, as `--steps` and the record show them."""

import textwrap

import pytest
from bench import JOBS

from whyoom.ledger.run import Run
from whyoom.record import reader

START = """
import torch
model, x = torch.nn.Linear(2, 2), torch.ones(2)
"""

LOOPS = {
    "accumulation": """
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        for step in range(9):
            print(step)
            for _ in range(4):
                model(x).sum().backward()
            optimizer.step()
    """,
    "two optimizers": """
        optimizers = [torch.optim.SGD([weight], 0.1) for weight in model.parameters()]
        for step in range(9):
            print(step)
            for optimizer in optimizers:
                model(x).sum().backward()
                optimizer.step()
    """,
    "hand-written update": """
        for step in range(9):
            model(x).sum().backward()
            model.weight.data -= model.weight.grad
            print(step)
    """,
    "bare tensors": """
        weight = torch.ones(2, requires_grad=True)
        for step in range(9):
            (gradient,) = torch.autograd.grad((weight * x).sum(), weight)
            weight.data -= gradient
            print(step)
    """,
    "inference": """
        with torch.inference_mode():
            for step in range(9):
                torch.nn.Softmax(0)(model(x))
                print(step)
    """,
    "lightning": """
        import lightning

        class Task(lightning.LightningModule):
            def training_step(self, batch, step):
                print(step)
                return self.second(self.first(batch)).sum()
            def configure_optimizers(self):
                return torch.optim.SGD(self.parameters(), 0.1)

        task = Task()
        task.first, task.second = model, torch.nn.Linear(2, 2)
        lightning.Trainer(barebones=True, max_epochs=1).fit(task, torch.utils.data.DataLoader([x] * 9))
    """,
}


@pytest.mark.parametrize("loop", LOOPS)
def test_steps_stops_the_job_after_exactly_that_many(bench, loop):
    result = bench.run("--steps", "3", bench.script(START + textwrap.dedent(LOOPS[loop])))

    assert (result.status, result.stdout.split()) == (0, ["0", "1", "2"])
    assert (result.outcome["status"], result.outcome["steps"]) == ("stopped", 3)


def test_a_wrapper_does_not_go_on_after_steps(bench):
    script = bench.script(START + textwrap.dedent(LOOPS["hand-written update"]))
    result = bench.run("--steps", "2", "sh", "-c", f"python {script}; echo uploading")

    assert (result.status, result.stdout.split()) == (0, ["0", "1"])


@pytest.mark.slow
def test_the_hugging_face_trainer_shows_its_steps_and_phases(bench):
    result = bench.run("--out", "out", "--steps", "4", JOBS / "healthy" / "hugging_face.py")
    run = Run(reader.read(reader.runs_in(bench.folder / "out")[0]))
    (process,) = [process for process in run.processes if process.passes]

    assert result.outcome["steps"] == 4
    phases = [process.passes.phase(each.tick) for each in process.passes]
    assert phases == ["load", *["train"] * 6, *["evaluate"] * 3, *["train"] * 2]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("spike", "stage"),
    [
        ("model.register_forward_hook(spike)", "forward"),
        ("model.weight.register_hook(spike)", "backward"),
        ("optimizer._init_group = lambda *a, own=optimizer._init_group: spike() or own(*a)", "optimizer"),
    ],
)
def test_the_peak_is_placed_in_its_stage(bench, spike, stage):
    loop = f"""
        def spike(*_):
            torch.ones(50_000_000 if step == 2 else 1)

        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        {spike}
        for step in range(4):
            model(x).sum().backward()
            optimizer.step()
    """
    host = bench.run(bench.script(START + textwrap.dedent(loop))).host

    assert (host["phase"], host["stage"], host["step"]) == ("train", stage, 2)
