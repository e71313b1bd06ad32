"""Full fine-tuning of a model with the shape of Llama 2 7B, built on the device from its configuration."""

import sys

import torch
from transformers import AutoModelForCausalLM, LlamaConfig

config = LlamaConfig(vocab_size=32000, hidden_size=4096, intermediate_size=11008, num_hidden_layers=32)
with torch.device("cuda"):
    model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
optimizer = torch.optim.AdamW(model.parameters(), 1e-5)
steps = int(sys.argv[1]) if len(sys.argv) > 1 else 10
for _ in range(steps):
    tokens = torch.randint(config.vocab_size, (1, 2048), device="cuda")
    model(tokens, labels=tokens, use_cache=False).loss.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    optimizer.zero_grad()
