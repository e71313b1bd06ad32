"""Each batch is a view of the whole data set."""

import torch
from parts import ByHand, update, widening

table, model = torch.rand(4_000_000, 8), widening(depth=12)
optimizer = ByHand(model)
for start in range(0, 8192, 2048):
    update(optimizer, model(table[start : start + 2048]).mean())
