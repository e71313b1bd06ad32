import torch
from parts import FIXED, batch, widening

model = widening(width=8, depth=0, out=1024)
predictions = torch.empty(0, 1 if FIXED else 1024)
with torch.no_grad():
    for _ in range(18):
        logits = model(batch())
        predictions = torch.cat([predictions, logits[:, :1] if FIXED else logits])  # change this
