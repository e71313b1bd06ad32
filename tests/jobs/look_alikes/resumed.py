"""Four jobs that resume from a checkpoint. The first two go on reading its weights."""

import sys

import torch

model = torch.nn.Sequential(*[torch.nn.Linear(2048, 2048) for _ in range(8)])
optimizer = torch.optim.SGD(model.parameters(), 0.01)
torch.save({"model": model.state_dict(), "epoch": 3}, "saved.pt")


def step(penalty=0):
    optimizer.zero_grad()
    (model(torch.randn(4, 2048)).mean() + penalty).backward()
    optimizer.step()


def in_each_step():
    saved = torch.load("saved.pt")
    model.load_state_dict(saved["model"])

    def drift():
        return (model[0].weight - saved["model"]["0.weight"]).norm()

    for _ in range(6):
        step(drift())


def at_the_end():
    saved = torch.load("saved.pt")
    model.load_state_dict(saved["model"])
    for _ in range(6):
        step()
    model.load_state_dict(saved["model"])


def only_a_number():
    saved = torch.load("saved.pt")
    model.load_state_dict(saved["model"])
    for _ in range(6):
        step()
    print(saved["epoch"])


def the_next_one():
    saved = torch.load("saved.pt")
    model.load_state_dict(saved["model"])
    for _ in range(6):
        step()
    saved = {"epoch": 4}
    torch.save(saved, "next.pt")


globals()[sys.argv[1]]()
