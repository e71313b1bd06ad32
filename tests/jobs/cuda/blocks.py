"""Residual blocks. After the batch may come `autocast`, `recomputes`, and `groups` for another norm."""

import sys

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        norm = nn.GroupNorm(4, 1024) if "groups" in sys.argv else nn.LayerNorm(1024)
        self.inner = nn.Sequential(norm, nn.Linear(1024, 4096), nn.GELU(), nn.Linear(4096, 1024))

    def forward(self, x):
        return x + (checkpoint(self.inner, x, use_reentrant=False) if "recomputes" in sys.argv else self.inner(x))


with torch.device("cuda"):
    model = nn.Sequential(*[Block() for _ in range(12)])
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for _ in range(2):
        with torch.autocast("cuda", enabled="autocast" in sys.argv):
            loss = model(torch.randn(int(sys.argv[1]), 1024)).mean()
        loss.backward()
        optimizer.step()
