import torch
from parts import FIXED, batch

inward = torch.randn(8, 1024, requires_grad=True)
outward = torch.randn(1024, 1, requires_grad=True)
hidden = torch.zeros(2048, 1024)
for _ in range(22):
    if FIXED:
        hidden = hidden.detach()
    hidden = torch.tanh(hidden + batch() @ inward)  # change this
    (hidden @ outward).mean().backward(retain_graph=not FIXED)
    outward.data -= 0.01 * outward.grad
