"""Evaluation that needs gradients of its inputs."""

import torch
from parts import batch, widening

model = widening(depth=24).eval()
for _ in range(4):
    x = batch().requires_grad_()
    torch.autograd.grad(model(x).sum(), x)
