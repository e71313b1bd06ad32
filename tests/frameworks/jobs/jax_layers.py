"""Residual layers in plain JAX, with momentum. It prints what it can know of its own memory."""

import argparse
import json

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

parser = argparse.ArgumentParser()
parser.add_argument("--width", type=int, default=2048)
parser.add_argument("--layers", type=int, default=4)
parser.add_argument("--batch", type=int, default=4096)
for switch in ("--donate", "--keep", "--recompute", "--shard"):
    parser.add_argument(switch, action="store_true")
options = parser.parse_args()


def layer(weights, x):
    hidden = jnp.tanh(x @ weights["in"])  # saved here
    return x + jnp.sin(hidden @ weights["out"])


def loss_of(weights, x):
    for each in weights:
        x = (jax.checkpoint(layer) if options.recompute else layer)(each, x)
    return jnp.mean(x**2)


def step(weights, momentum, x):
    loss, gradients = jax.value_and_grad(loss_of)(weights, x)
    momentum = jax.tree.map(lambda old, new: 0.9 * old + new, momentum, gradients)
    return jax.tree.map(lambda old, change: old - 1e-3 * change, weights, momentum), momentum, loss


def matrices():
    shapes = {"in": (options.width, 2 * options.width), "out": (2 * options.width, options.width)}
    return [
        {name: jnp.full(shapes[name], 1e-3, "float32", device=place) for name in shapes} for _ in range(options.layers)
    ]


place = NamedSharding(Mesh(np.array(jax.devices()), ("cards",)), PartitionSpec("cards")) if options.shard else None
weights, momentum = matrices(), matrices()
x = jnp.ones((options.batch, options.width), device=place)
train = jax.jit(step, donate_argnums=(0, 1) if options.donate else ())
for _ in range(4):
    if options.keep:
        before = weights, momentum
    weights, momentum, loss = train(weights, momentum, x)  # called here
    loss.block_until_ready()
print(json.dumps(float(loss)))
