"""A buffer that never gets full. The arguments are what it holds, how it is bounded, and the steps."""

import sys

import torch

kind, bound, steps = sys.argv[1], sys.argv[2], int(sys.argv[3])
model = torch.nn.Linear(64, 1)
optimizer = torch.optim.SGD(model.parameters(), 0.001)


def train_and_make_an_item():
    optimizer.zero_grad()
    model(torch.randn(2, 64)).square().mean().backward()
    optimizer.step()
    return torch.randn(1 << 20) if kind == "arrays" else [float(number) for number in range(40_000)]


def pops():
    replay = []
    for _ in range(steps):
        replay.append(train_and_make_an_item())
        if len(replay) > 5000:
            replay.pop(0)  # change this


def slices():
    replay = []
    for _ in range(steps):
        replay.append(train_and_make_an_item())
        replay = replay[-5000:]


def ring():
    replay = []
    for step in range(steps):
        item = train_and_make_an_item()
        if len(replay) < 5000:
            replay.append(item)
        else:
            replay[step % 5000] = item


def none():
    replay = []
    for _ in range(steps):
        replay.append(train_and_make_an_item())
    assert len(replay) == steps
    replay = replay[:steps]


globals()[bound]()
