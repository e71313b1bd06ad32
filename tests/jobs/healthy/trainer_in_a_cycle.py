"""Everything is garbage once main() has returned, but not before."""

import torch
from parts import ByHand, update


class Trainer:
    def __init__(self):
        self.model = torch.nn.Linear(8192, 4096)
        self.callbacks = [self.fit]

    def fit(self):
        update(ByHand(self.model), self.model(torch.ones(1, 8192)).sum())


def main():
    Trainer().fit()


main()
