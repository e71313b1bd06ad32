"""Keeps each step's outputs. The arguments are their width, and the seconds that a step takes."""

import itertools
import sys
import time

from parts import ByHand, batch, update, widening

model, seen = widening(width=16, out=int(sys.argv[1])), []
optimizer = ByHand(model)
for _ in itertools.count():
    outputs = model(batch(256))
    update(optimizer, outputs.mean())
    seen.append(outputs.detach())  # change this
    time.sleep(float(sys.argv[2]))
