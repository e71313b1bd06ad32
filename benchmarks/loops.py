"""Healthy training loops to time. Usage: loops.py {transformer,conv,loader} STEPS [DEVICE [SCALE]]

The transformer runs thousands of tiny operators a second, the worst case for anything that watches
calls or small allocations. The convolutions make many large blocks, the worst case for the tap. The loader
spends its time in workers and shared memory, the worst case for the supervisor. SCALE multiplies the
transformer's layers and the loader's workers.
"""

import sys
import time

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, Dataset

CLASSES = 100
kind, steps, device, scale = [*sys.argv[1:], *("cpu", "1")[len(sys.argv) - 3 :]]


def transformer():
    layer = nn.TransformerEncoderLayer(32, 4, 64, dropout=0.0, batch_first=True)
    encoder = nn.TransformerEncoder(layer, 4 * int(scale))
    model = nn.Sequential(nn.Embedding(CLASSES, 32), encoder, nn.Linear(32, CLASSES))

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


class Pictures(Dataset):
    def __len__(self):
        return int(steps) * 16

    def __getitem__(self, index):
        picture = torch.randint(256, (3, 160, 160), dtype=torch.uint8)
        return (picture[:, 16:144, 16:144].flip(2) / 255 - 0.5) * 4, index % CLASSES


def loader():
    model = nn.Sequential(nn.AvgPool2d(16), nn.Flatten(), nn.Linear(192, CLASSES))
    return model, iter(DataLoader(Pictures(), 16, num_workers=2 * int(scale))).__next__


torch.set_num_threads(1)
torch.manual_seed(0)
model, batch = {"transformer": transformer, "conv": conv, "loader": loader}[kind]()
optimizer = torch.optim.AdamW(model.to(device).parameters(), lr=1e-3)
for _ in range(int(steps)):
    inputs, targets = (tensor.to(device) for tensor in batch())
    loss = F.cross_entropy(model(inputs).view(-1, CLASSES), targets)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(f"loss {loss.item():.6f}")
time.sleep(0.05)  # on a shared core, PyTorch aborts if its backward thread has not finished as Python ends
