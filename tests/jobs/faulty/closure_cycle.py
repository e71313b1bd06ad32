import numpy as np
import torch
from parts import FIXED, ByHand, update


class Sample:
    def __init__(self):
        self.volume = np.ones((128, 128, 128), np.float32)
        if not FIXED:
            self.crop = lambda: self.volume[0, 0, :8]  # change this


model = torch.nn.Linear(8, 1)
optimizer = ByHand(model)
for _ in range(40):
    sample = Sample()
    update(optimizer, model(torch.from_numpy(sample.volume[0, 0, :8])).sum())
