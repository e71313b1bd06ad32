"""Ten steps of a model with GPT-2's shape, in mixed precision. With `--compile`, under `torch.compile`."""

import sys

import torch
from transformers import GPT2Config, GPT2LMHeadModel

with torch.device("cuda"):
    model = GPT2LMHeadModel(GPT2Config(use_cache=False))
optimizer = torch.optim.AdamW(model.parameters(), 1e-4)
call = torch.compile(model) if "--compile" in sys.argv else model
for _ in range(10):
    tokens = torch.randint(model.config.vocab_size, (4, 1024), device="cuda")
    with torch.autocast("cuda", torch.bfloat16):
        loss = call(tokens, labels=tokens).loss
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
