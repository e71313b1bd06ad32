"""Healthy jobs that look like a fault for as long as they run, each beside the fault that it resembles."""

import pytest
from bench import STEADY, marked_line

BUFFER = """
    import torch
    model, replay, position = torch.nn.Linear(64, 1), [], 0
    optimizer = torch.optim.SGD(model.parameters(), 0.001)
    for step in range({steps}):
        item = {item}
        {keep}
        optimizer.zero_grad()
        model(torch.randn(2, 64)).square().mean().backward()
        optimizer.step()
    assert len(replay) == {steps}
    replay = replay[:{steps}]
"""
ARRAY, OBJECTS = "torch.randn(1 << 20)", "[float(n) for n in range(40_000)]"
POPS = "replay.append(item)\n        if len(replay) > 5000:\n            replay.pop(0)  # change this"
SLICES = "replay.append(item)\n        replay = replay[-5000:]"
RING = "if len(replay) < 5000:\n            replay.append(item)\n        else:\n            replay[step % 5000] = item"


@pytest.mark.parametrize(
    ("item", "keep", "causes"),
    [
        (ARRAY, POPS, []),
        (ARRAY, SLICES, []),
        (ARRAY, RING, []),
        (ARRAY, "replay.append(item)", ["outputs-piled-up"]),
        (OBJECTS, POPS, []),
        (OBJECTS, "replay.append(item)", ["host-object-leak"]),
    ],
    ids=["pops", "slices", "ring", "no bound", "objects", "objects, no bound"],
)
def test_a_buffer_that_is_not_yet_full_is_no_leak(bench, item, keep, causes):
    result = bench.run(bench.script(BUFFER.format(steps=100, item=item, keep=keep)), env=STEADY)

    assert (result.outcome["status"], result.causes) == ("finished", causes)


def test_a_bound_that_memory_does_not_reach_is_named(bench):
    script = bench.script(BUFFER.format(steps=1000, item=ARRAY, keep=POPS))
    result = bench.run("--limit", "900MiB", script, env=STEADY)

    assert (result.finding["where"]["line"], result.finding["certainty"]) == (marked_line(script), "likely")
    assert "lower that bound" in result.finding["fix"]


EPISODES = """
    import sys, torch
    from torch import nn
    policy, critic = nn.Sequential(nn.Linear(64, 2048), nn.Tanh(), nn.Linear(2048, 1)), nn.Linear(64, 1)
    slow, fast = (torch.optim.SGD(each.parameters(), 1e-4) for each in (policy, critic))
    for episode in range(3):
        scores = scores if episode and sys.argv[1] == "hoards" else []
        for _ in range(30):
            states = torch.randn(1024, 64)
            scores.append(policy(states).mean())
            fast.zero_grad()
            critic(states).square().mean().backward()
            fast.step()
        if sys.argv[1] != "logs":
            slow.zero_grad()
            torch.stack(scores[-30:]).sum().backward(retain_graph=sys.argv[1] == "hoards")
            slow.step()
"""


def test_losses_that_wait_for_one_backward_pass_are_no_waste(bench):
    script = bench.script(EPISODES)
    learns, only_logs = bench.run(script, "learns", env=STEADY), bench.run(script, "logs", env=STEADY)
    cut_short = bench.run("--steps", 25, script, "learns", env=STEADY)

    assert (learns.causes, bench.run(script, "hoards", env=STEADY).causes) == ([], ["graph-retained"])
    assert (only_logs.causes, only_logs.finding["certainty"]) == (["graph-retained"], "measured")
    assert cut_short.finding["certainty"] == "likely" and "unless a later one needs them" in cut_short.finding["fix"]


RESUMES = """
    import torch
    model = torch.nn.Sequential(*[torch.nn.Linear(2048, 2048) for _ in range(8)])
    torch.save({{"model": model.state_dict(), "epoch": 3}}, "saved.pt")
    saved = torch.load("saved.pt")
    model.load_state_dict(saved["model"])
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    def drift():
        return (model[0].weight - saved["model"]["0.weight"]).norm()
    for _ in range(6):
        optimizer.zero_grad()
        (model(torch.randn(4, 2048)).mean() + {penalty}).backward()
        optimizer.step()
    {at_the_end}
"""


@pytest.mark.parametrize(
    ("penalty", "at_the_end", "causes"),
    [
        ("drift()", "pass", []),
        ("0", "model.load_state_dict(saved['model'])", []),
        ("0", "print(saved['epoch'])", ["checkpoint-copy"]),
        ("0", "saved = dict(epoch=4)\n    torch.save(saved, 'next.pt')", ["checkpoint-copy"]),
    ],
    ids=["in each step", "at the end", "only a number", "the next one"],
)
def test_a_checkpoint_that_is_still_read_is_no_waste(bench, penalty, at_the_end, causes):
    result = bench.run(bench.script(RESUMES.format(penalty=penalty, at_the_end=at_the_end)), env=STEADY)

    assert (result.outcome["status"], result.causes) == ("finished", causes)
