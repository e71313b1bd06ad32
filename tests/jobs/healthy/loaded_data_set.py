"""A data set comes through torch.load as a checkpoint would, and the batches are views of it."""

import io

import torch
from parts import ByHand, update, widening


def saved():
    file = io.BytesIO()
    torch.save({"x": torch.ones(5_000_000, 8)}, file)
    file.seek(0)
    return file


data = torch.load(saved())
batches = [data["x"][start : start + 2048] for start in range(0, 8192, 2048)]
model = widening(depth=40)
optimizer = ByHand(model)
for x in batches:
    update(optimizer, model(x).mean())
