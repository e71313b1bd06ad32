"""Flax's TrainState with Adam, a key that is split in each step, and a loop that waits for the step's counter."""

import json

import flax.linen as nn
import jax
import numpy as np
import optax
from flax.training.train_state import TrainState

WIDTH = 12_288


class Model(nn.Module):
    @nn.compact
    def __call__(self, x):
        return nn.Dense(WIDTH, kernel_init=nn.initializers.zeros)(nn.Dropout(0.1, deterministic=False)(x))


@jax.jit
def train_step(state, key, x):
    key, own = jax.random.split(key)
    loss, gradients = jax.value_and_grad(lambda weights: state.apply_fn(weights, x, rngs=own).mean())(state.params)
    return state.apply_gradients(grads=gradients), key, loss


key, x = jax.random.key(7), np.ones((8, WIDTH), "float32")
state = TrainState.create(apply_fn=Model().apply, params=Model().init(key, x), tx=optax.adam(1e-3))
while state.step < 5:
    state, key, loss = train_step(state, key, x)
    if loss > 100:  # steered here
        break
print(json.dumps({"steps": int(state.opt_state[0].count), "key": jax.random.key_data(key).tolist()}))
