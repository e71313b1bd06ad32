"""A key-value cache that grows by an entry for each token, and is read back by the model."""

import torch
from parts import batch


class Decoder(torch.nn.Linear):
    def forward(self, token, cache):
        cache.append(super().forward(token))
        return sum(entry[:, :8] for entry in cache) / len(cache)


model, token, cache = Decoder(8, 1024), batch(), []
with torch.no_grad():
    for _ in range(24):
        token = model(token, cache)
