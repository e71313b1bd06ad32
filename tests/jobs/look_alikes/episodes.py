"""Scores wait for one backward pass at an episode's end, unless the job only `logs` them, or `hoards` them."""

import sys

import torch
from torch import nn

policy, critic = nn.Sequential(nn.Linear(64, 2048), nn.Tanh(), nn.Linear(2048, 1)), nn.Linear(64, 1)
slow, fast = (torch.optim.SGD(each.parameters(), 1e-4) for each in (policy, critic))
scores = []
for _ in range(3):
    scores = scores if sys.argv[1] == "hoards" else []
    for _ in range(30):
        states = torch.randn(1024, 64)
        scores.append(policy(states).mean())
        fast.zero_grad()
        critic(states).square().mean().backward()
        fast.step()
    if sys.argv[1] != "logs":
        slow.zero_grad()
        torch.stack(scores[-30:]).sum().backward(retain_graph=sys.argv[1] == "hoards")
        slow.step()
