"""Healthy training loops to time. Usage: loops.py {transformer,conv} STEPS

The transformer runs thousands of tiny operators a second, the worst case for anything that watches
calls or small allocations. The convolutions make many large blocks, the worst case for the tap.
"""

import sys

import torch
import torch.nn.functional as F
from torch import nn

CLASSES = 100


def transformer():
    layer = nn.TransformerEncoderLayer(32, 4, 64, dropout=0.0, batch_first=True)
    model = nn.Sequential(nn.Embedding(CLASSES, 32), nn.TransformerEncoder(layer, 4), nn.Linear(32, CLASSES))

    def batch():
        tokens = torch.randint(CLASSES, (4, 16))
        return tokens, tokens.flatten()

    return model, batch


def conv():
    model = nn.Sequential()
    for inward, outward, stride in [(3, 32, 1), (32, 64, 2), (64, 64, 1), (64, 128, 2)]:
        model.extend([nn.Conv2d(inward, outward, 3, stride, 1), nn.BatchNorm2d(outward), nn.ReLU()])
    model.extend([nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(128, CLASSES)])
    return model, lambda: (torch.randn(16, 3, 32, 32), torch.randint(CLASSES, (16,)))


torch.set_num_threads(1)
torch.manual_seed(0)
model, batch = {"transformer": transformer, "conv": conv}[sys.argv[1]]()
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
for _ in range(int(sys.argv[2])):
    inputs, targets = batch()
    loss = F.cross_entropy(model(inputs).view(-1, CLASSES), targets)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(f"loss {loss.item():.6f}")
