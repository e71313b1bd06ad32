"""Small models and loops, each with one thing that a lever could get wrong."""

import random

import torch
import torch.nn.functional as F
from torch import nn

WIDTH, CLASSES, ROWS, LENGTH = 32, 600, 8, 12


class Block(nn.Module):
    def __init__(self, dropout=0.0):
        super().__init__()
        self.norm, self.up, self.down = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 8 * WIDTH), nn.Linear(8 * WIDTH, WIDTH)
        self.dropout = nn.Dropout(dropout)

    def forward(self, x):
        return x + self.dropout(self.down(F.gelu(self.up(self.norm(x)))))


class Normed(Block):
    def __init__(self, dropout=0.0):
        super().__init__(dropout)
        self.statistics = nn.BatchNorm1d(LENGTH)

    def forward(self, x):
        return super().forward(self.statistics(x))


class Moody(Block):
    """It counts its calls, and draws from Python's generator."""

    calls = 0

    def forward(self, x):
        self.calls += 1
        return super().forward(x * (1 + random.random() / self.calls))


class Centred(Block):
    def forward(self, x):
        return super().forward(x - x.mean(0))


class InPlace(Block):
    def forward(self, x):
        return super().forward(x.mul_(0.5))


class Net(nn.Module):
    def __init__(self, block=Block, dropout=0.0, tied=False, classes=CLASSES):
        super().__init__()
        self.embed = nn.Embedding(classes, WIDTH)
        self.blocks = nn.Sequential(*(block(dropout) for _ in range(4)))
        self.head = nn.Linear(WIDTH, classes)
        if tied:
            self.head.weight = self.embed.weight

    def forward(self, ids):
        return self.head(self.blocks(self.embed(ids) / 4))


def batch(classes=CLASSES, rows=ROWS):
    """The rows have unequal numbers of labels."""
    ids = torch.randint(classes, (rows, LENGTH))
    return ids, ids.roll(1, 1).masked_fill(torch.arange(LENGTH) < torch.arange(rows)[:, None], -100)


def token_loss(logits, labels):
    return F.cross_entropy(logits.flatten(0, 1), labels.flatten())


def figures(model):
    return [float(each.double().abs().sum()) for each in model.state_dict().values()]


def gradients(model):
    return [float(each.grad.double().abs().sum()) for each in model.parameters()]
