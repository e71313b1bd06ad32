import torch
from parts import FIXED, batch, widening


def predict(model, x):
    return model(x)  # change this


model = widening(depth=16).eval()
with torch.set_grad_enabled(not FIXED):
    for _ in range(3):
        scores = predict(model, batch())
