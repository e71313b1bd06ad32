import io

import torch
from parts import FIXED, ByHand, batch, update, widening


def saved(model):
    file = io.BytesIO()
    torch.save({"model": model.state_dict(), "bank": torch.ones(40, 1 << 20)}, file)
    file.seek(0)
    return file


model = widening(depth=50)
checkpoint = torch.load(saved(model))  # change this
model.load_state_dict(checkpoint["model"])
if FIXED:
    del checkpoint
optimizer = ByHand(model)
for _ in range(2):
    update(optimizer, model(batch()).mean())
