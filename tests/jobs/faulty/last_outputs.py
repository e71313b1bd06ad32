import torch
from parts import FIXED, ByHand, batch, update, widening


class Runner:
    def __init__(self):
        self.model = widening(width=8, depth=0, out=4096)
        self.optimizer = ByHand(self.model)

    def train(self):
        for _ in range(3):
            self.logits = None
            self.logits = self.model(batch(10_000))  # change this
            update(self.optimizer, self.logits.sum())
        if FIXED:
            self.logits = None

    @torch.no_grad()
    def test(self):
        return self.model(batch(24_000)).sum()


runner = Runner()
runner.train()
runner.test()
