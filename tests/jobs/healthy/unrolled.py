"""Many passes share one backward pass, and a teacher runs in every step."""

import torch
from parts import ByHand, batch, update, widening

cell, teacher = widening(out=8), widening(out=8).eval()
optimizer = ByHand(cell)
for _ in range(4):
    state = batch()
    with torch.no_grad():
        target = teacher(state)
    for _ in range(12):
        state = cell(state)
    update(optimizer, (state - target).square().mean())
