"""The generator's graph waits for the second backward pass, and the penalty takes gradients of gradients."""

import torch
from parts import ByHand, batch, update, widening

generator, critic = widening(depth=16, out=8), widening(depth=2, out=1)
generating, criticising = ByHand(generator), ByHand(critic)
for _ in range(4):
    fake = generator(batch())
    real = batch().requires_grad_()
    (slope,) = torch.autograd.grad(critic(real).sum(), real, create_graph=True)
    update(criticising, critic(fake.detach()).mean() + slope.square().mean())
    update(generating, -critic(fake).mean())
