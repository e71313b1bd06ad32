"""A job that is too large for a card of 1 GiB, in the way that its first argument names."""

import argparse

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint

parser = argparse.ArgumentParser()
parser.add_argument("kind")
parser.add_argument("--batch-size", type=int, default=32)
parser.add_argument("--grad-checkpointing", action="store_true")
parser.add_argument("--device", default="cuda")
parser.add_argument("--shrink", type=int, default=1)
args = parser.parse_args()
torch.manual_seed(0)
kind, device = args.kind, torch.device(args.device)
width, length, classes = {
    "logits": (128, 128, 32768),
    "state": (1280, 2, 8),
    "gradients": (1216, 2, 8),
    "update": (1088, 2, 8),
    "weights": (2304, 2, 8),
    "hopeless": (3072, 2, 8),
    "frozen": (256, 6144, 8),
    "long": (256, 2048, 8),
}.get(kind, (256, 512, 8))
width, length = width // args.shrink, max(2, length // args.shrink)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.down = nn.Linear(width, 3 * width), nn.Linear(3 * width, width)
        self.dropout = nn.Dropout(0.0 if kind in ("long", "frozen") else 0.1)

    def forward(self, x):
        return x + self.dropout(self.down(F.gelu(self.up(x))))


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(8, width)
        self.blocks = nn.ModuleList(Block() for _ in range(8))
        self.head = nn.Linear(width, classes)

    def forward(self, ids):
        x = self.embed(ids)
        for block in self.blocks:
            x = checkpoint(block, x, use_reentrant=False) if args.grad_checkpointing else block(x)
        return self.head(x)


if kind == "ranks":
    torch.distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    device = torch.device(device.type, torch.distributed.get_rank())
    torch.manual_seed(device.index)
net = Net().to(device)
if kind == "ranks":
    net = nn.parallel.DistributedDataParallel(net)
if kind == "compiled":
    net = torch.compile(net, backend="aot_eager")
optimizer = None if kind in ("frozen", "weights") else torch.optim.AdamW(net.parameters(), foreach=True)
for _ in range(3):
    ids = torch.randint(8, (args.batch_size, length)).to(device)
    with torch.set_grad_enabled(optimizer is not None):
        loss = F.cross_entropy(net(ids).flatten(0, 1), ids.flatten())
    if optimizer:
        loss.backward()
        if kind != "gradients":
            nn.utils.clip_grad_norm_(net.parameters(), 0.1)
        optimizer.step()
        optimizer.zero_grad()
    if not device.index:
        print(loss.item())
