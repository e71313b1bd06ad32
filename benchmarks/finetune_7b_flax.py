"""Flax and Optax: three steps of a model with the shape of Llama 2 7B, sharded over all the cards."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax.training.train_state import TrainState
from jax.sharding import Mesh, NamedSharding, PartitionSpec

WORDS, WIDTH, HIDDEN, HEADS, LAYERS, LENGTH = 32_000, 4096, 11_008, 32, 32, 2048


def dense(size):
    return nn.Dense(size, use_bias=False, dtype=jnp.bfloat16)


class Block(nn.Module):
    @nn.compact
    def __call__(self, x, _):
        attention = nn.MultiHeadDotProductAttention(HEADS, use_bias=False, dtype=jnp.bfloat16)
        x = x + attention(nn.RMSNorm()(x), mask=nn.make_causal_mask(x[..., 0]))
        normal = nn.RMSNorm()(x)
        return x + dense(WIDTH)(nn.silu(dense(HIDDEN)(normal)) * dense(HIDDEN)(normal)), None


class Model(nn.Module):
    @nn.compact
    def __call__(self, tokens):
        blocks = nn.scan(nn.remat(Block), variable_axes={"params": 0}, split_rngs={"params": True}, length=LAYERS)
        x, _ = blocks()(nn.Embed(WORDS, WIDTH, dtype=jnp.bfloat16)(tokens), None)
        return dense(WORDS)(nn.RMSNorm()(x))


def make_state(key):
    return TrainState.create(apply_fn=model.apply, params=model.init(key, tokens), tx=optimizer)


def step(state, tokens):
    def loss_of(weights):
        logits = state.apply_fn(weights, tokens).astype(jnp.float32)
        return optax.softmax_cross_entropy_with_integer_labels(logits[:, :-1], tokens[:, 1:]).mean()

    loss, gradients = jax.value_and_grad(loss_of)(state.params)
    return state.apply_gradients(grads=gradients), loss


def along(*axes):
    return NamedSharding(mesh, PartitionSpec(*axes))


mesh, model, optimizer = Mesh(np.array(jax.devices()), ("cards",)), Model(), optax.adamw(1e-5)
tokens = jax.device_put(np.ones((jax.device_count(), LENGTH), "int32"), along("cards"))
shapes = jax.eval_shape(make_state, jax.random.key(0))
places = jax.tree.map(lambda each: along(None, "cards") if each.ndim > 1 else along(), shapes)
state = jax.jit(make_state, out_shardings=places)(jax.random.key(0))
train = jax.jit(step, out_shardings=(places, None), donate_argnums=0)
for _ in range(3):
    state, loss = train(state, tokens)
