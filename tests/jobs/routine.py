"""Brief steps that are all alike, until a word names what happens late. It prints how far the probe fell behind."""

import json
import sys

import torch
from torch import nn

LATE, STEPS = 700, 900
event, device = sys.argv[1:]
model = nn.Sequential(nn.Linear(64, 256), nn.ReLU(), nn.Linear(256, 64)).to(device)
optimizer, criterion = torch.optim.SGD(model.parameters(), lr=1e-3), nn.MSELoss()
progress = sys.modules["_whyoom.probe.phases"].current._progress
kept, behind = [], 0


def spike(*_):
    if step == LATE:
        kept.append(torch.ones(16 << 20, device=device))
        kept.clear()


if event == "in-forward":
    model[1].register_forward_hook(spike)
if event == "in-backward":
    model[0].weight.register_hook(spike)
if event == "in-step":
    optimizer.register_step_pre_hook(spike)

for step in range(STEPS):
    batch = torch.ones(40_000 if (event, step) == ("long-batch", LATE) else 8, 64, device=device)
    is_validating = event == "validation" and step >= LATE
    model.train(not is_validating)
    with torch.set_grad_enabled(event != "inference"):
        loss = criterion(model(batch), batch)
    if event == "leak" and step >= LATE // 2:
        kept.append(torch.ones(1 << 16, device=device))
    if (event, step) == ("error", LATE):
        break
    if event != "inference" and not is_validating:
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    behind = max(behind, step + 1 - progress.tick)
print(json.dumps({"behind": behind}))
if event == "error":
    raise ValueError
