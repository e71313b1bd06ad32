"""A prompt of some length through a model with the shape of Llama 3 8B, built on the device from its configuration.

long_prompt.py TOKENS [ATTENTION]. The attention `eager` needs memory in the square of the length, and `sdpa` does not.
"""

import sys

import torch
from transformers import AutoModelForCausalLM, LlamaConfig

tokens, attention = int(sys.argv[1]), sys.argv[2] if len(sys.argv) > 2 else "sdpa"
config = LlamaConfig(
    vocab_size=128256,
    hidden_size=4096,
    intermediate_size=14336,
    num_hidden_layers=32,
    num_key_value_heads=8,
    max_position_embeddings=131072,
)
with torch.device("cuda"):
    model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16, attn_implementation=attention)
prompt = torch.randint(3, config.vocab_size, (1, tokens), device="cuda")
model.generate(prompt, attention_mask=torch.ones_like(prompt), max_new_tokens=2, min_new_tokens=2)
