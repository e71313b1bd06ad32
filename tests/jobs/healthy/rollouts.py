"""Observations are collected without gradients, and then trained on."""

import torch
from parts import ByHand, update

policy = torch.nn.Linear(1024, 2)
optimizer = ByHand(policy)
for _ in range(2):
    observations = []
    for _ in range(24):
        observation = torch.rand(2048, 1024)
        with torch.no_grad():
            policy(observation)
        observations.append(observation)
    for observation in observations[:4]:
        update(optimizer, policy(observation).mean())
