"""A small transformer whose batch is too large for a 16 GiB card. It needs a CUDA build of PyTorch, but no GPU."""

import argparse

import torch
from torch import nn

parser = argparse.ArgumentParser()
parser.add_argument("--batch", type=int, default=128)
batch = parser.parse_args().batch

model = nn.Sequential(*[nn.TransformerEncoderLayer(768, 12, 3072, batch_first=True) for _ in range(12)]).cuda()
optimizer = torch.optim.AdamW(model.parameters())
for _ in range(3):
    loss = model(torch.randn(batch, 256, 768, device="cuda")).square().mean()
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
