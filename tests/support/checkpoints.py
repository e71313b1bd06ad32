"""Writes a Llama checkpoint of any size that takes no disk: its safetensors files are holes behind their headers."""

import json
import struct
from math import prod

WIDTH, INNER, VOCABULARY = 4096, 16384, 1024
LAYER_BYTES = 2 * (4 * WIDTH * WIDTH + 3 * WIDTH * INNER + 2 * WIDTH)


def _layer(number):
    shapes = {f"self_attn.{name}_proj": [WIDTH, WIDTH] for name in "qkvo"}
    shapes |= {"mlp.gate_proj": [INNER, WIDTH], "mlp.up_proj": [INNER, WIDTH], "mlp.down_proj": [WIDTH, INNER]}
    shapes |= {"input_layernorm": [WIDTH], "post_attention_layernorm": [WIDTH]}
    return {f"model.layers.{number}.{name}.weight": shape for name, shape in shapes.items()}


def write_sparse_llama(folder, least_bytes):
    """In bfloat16, as one file. Returns the bytes of its weights."""
    layers = least_bytes // LAYER_BYTES + 1
    shapes = {name: [VOCABULARY, WIDTH] for name in ("model.embed_tokens.weight", "lm_head.weight")}
    shapes["model.norm.weight"] = [WIDTH]
    for number in range(layers):
        shapes |= _layer(number)
    header, size = {"__metadata__": {"format": "pt"}}, 0
    for name, shape in shapes.items():
        header[name] = {"dtype": "BF16", "shape": shape, "data_offsets": [size, size := size + 2 * prod(shape)]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    folder.mkdir()
    with open(folder / "model.safetensors", "wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        file.truncate(file.tell() + size)
    config = {"hidden_size": WIDTH, "intermediate_size": INNER, "vocab_size": VOCABULARY, "num_hidden_layers": layers}
    (folder / "config.json").write_text(json.dumps({"model_type": "llama", "dtype": "bfloat16", **config}))
    return size
