import torch
from parts import FIXED, batch, widening


def make_recorder():
    seen = []

    def record(module, inputs, output):
        seen.append(output.mean() if FIXED else output.numpy())  # change this

    return record


model = widening(depth=1)
model[0].register_forward_hook(make_recorder())
with torch.no_grad():
    for _ in range(28):
        model(batch())
