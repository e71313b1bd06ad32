"""A decoder whose layers keep their keys and values, 16 KiB for each token: KIND SEQUENCES TOKENS

Only `buffers` and `attributes` have a cache. The other kinds have arrays that could be taken for one.
"""

import sys

import torch
from torch import nn

KIND, SEQUENCES, TOKENS = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
WIDTH, HEADS, LAYERS, PIECE = 512, 8, 8, 512
SHAPE = (SEQUENCES, HEADS, TOKENS, WIDTH // HEADS)


class Layer(nn.Module):
    def __init__(self):
        super().__init__()
        self.project = nn.Linear(WIDTH, 3 * WIDTH)
        if KIND == "buffers":
            self.register_buffer("left", torch.zeros(SHAPE))
            self.register_buffer("right", torch.zeros(SHAPE))
        elif KIND == "attributes":
            self.left, self.right = torch.zeros(SHAPE), torch.zeros(SHAPE)
        elif KIND == "positions":
            self.register_buffer("cosines", torch.ones(1, 1, TOKENS, WIDTH))
            self.register_buffer("sines", torch.ones(1, 1, TOKENS, WIDTH))
        elif KIND == "named":
            self.kv_cache = torch.zeros(SEQUENCES, TOKENS, WIDTH)

    def forward(self, x, start):
        query, key, value = (part.unflatten(2, (HEADS, -1)).transpose(1, 2) for part in self.project(x).chunk(3, 2))
        if KIND in ("buffers", "attributes"):
            end = start + PIECE
            self.left[:, :, start:end], self.right[:, :, start:end] = key, value
            key, value = self.left[:, :, :end], self.right[:, :, :end]
        return nn.functional.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(1000, WIDTH)
        self.layers = nn.ModuleList(Layer() for _ in range(LAYERS))

    def forward(self, ids, start):
        x = self.words(ids)
        for layer in self.layers:
            x = layer(x, start)
        return x[:, -1]


torch.set_default_device("cuda")
torch.set_default_dtype(torch.float16)
model = Decoder()
with torch.inference_mode():
    for start in range(0, TOKENS, PIECE):
        model(torch.zeros(SEQUENCES, PIECE, dtype=torch.long), start)
