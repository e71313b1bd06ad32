"""The line to change is not the helper's, which training runs too, nor the one that fills another key."""

import sys

from parts import ByHand, batch, update, widening

model, history = widening(), {"count": [], "loss": []}
optimizer = ByHand(model)


def loss_of(x):
    return model(x).mean()


for _ in range(3):
    update(optimizer, loss_of(batch()))
for _ in range(4 if "evaluates" in sys.argv else 0):
    loss = loss_of(batch(16384))  # evaluates
for _ in range(20 if "keeps" in sys.argv else 0):
    update(optimizer, model(batch()).mean())
    history["count"].append(1)
    history["loss"].append(model(batch()).mean())  # keeps
