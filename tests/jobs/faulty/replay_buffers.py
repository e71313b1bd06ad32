"""A replay buffer of frames of 256 KiB: KIND CAPACITY STEPS"""

import sys
import time
from collections import deque

import numpy as np
import torch
from parts import ByHand, update
from torch import nn

KIND, CAPACITY, STEPS = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
FRAME = (4, 256, 256)


class InNumpy:
    def __init__(self, capacity):
        self.frames = np.zeros((capacity, *FRAME), np.uint8)  # numpy
        self.following = np.zeros((capacity, *FRAME), np.uint8)
        self.rewards, self.count = np.zeros(capacity), 0

    def add(self, frame, following):
        slot = self.count % len(self.frames)
        self.frames[slot], self.following[slot] = frame, following
        self.count += 1


class InTorch:
    def __init__(self, capacity):
        self.frames = torch.empty(capacity, 2, *FRAME, dtype=torch.uint8)  # torch
        self.count = 0

    def add(self, frame, following):
        self.frames[self.count % len(self.frames)] = torch.from_numpy(np.stack([frame, following]))
        self.count += 1


class Zeroed(InTorch):
    def __init__(self, capacity):
        self.frames = torch.zeros(capacity, 2, *FRAME, dtype=torch.uint8)  # zeroed
        self.count = 0


class InADeque:
    def __init__(self, capacity):
        self.transitions = deque(maxlen=capacity)  # deque

    def add(self, frame, following):
        self.transitions.append((frame, following))


class OfNumbers(InADeque):
    def add(self, frame, following):
        for row in frame[0, :8]:
            self.transitions.append((row.astype(float).tolist(), 1.0))


class OnTheCard(InADeque):
    def add(self, frame, following):
        self.transitions.append((torch.from_numpy(frame).cuda(), torch.from_numpy(following).cuda()))


class Sparse:
    """No fault: a table that is written once, in a few places."""

    def __init__(self, capacity):
        self.table = np.zeros((capacity, *FRAME), np.uint8)
        self.table[:400] = 1

    def add(self, frame, following):
        pass


kinds = {"numpy": InNumpy, "torch": InTorch, "zeroed": Zeroed, "sparse": Sparse}
kinds |= {"deque": InADeque, "numbers": OfNumbers, "card": OnTheCard}
memory = kinds[KIND](CAPACITY)
if KIND == "card":
    torch.set_default_device("cuda")
model = nn.Linear(256, 4)
optimizer = ByHand(model)
for step in range(STEPS):
    for _ in range(4):
        frame = np.full(FRAME, step % 200 + 1, np.uint8)
        memory.add(frame, frame + 1)
    update(optimizer, model(torch.tensor(frame[0]).float()).mean())
    time.sleep(0.005)  # the environment's turn
