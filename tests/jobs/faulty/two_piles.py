"""One list of slices and one of whole outputs."""

import torch
from parts import batch, widening

model, firsts, outputs = widening(width=8, depth=0, out=1024), [], []
with torch.no_grad():
    for _ in range(16):
        firsts.append(model(batch(4096))[0])
        outputs.append(model(batch()))
