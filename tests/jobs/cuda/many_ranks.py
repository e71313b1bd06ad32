"""Under torchrun: FSDP2 on all the ranks, or within groups of four. A word names what else some ranks do."""

import json
import os
import sys

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

rank, world, card = (int(os.environ[name]) for name in ("RANK", "WORLD_SIZE", "LOCAL_RANK"))
torch.cuda.set_device(card)
dist.init_process_group("nccl", device_id=torch.device("cuda", card) if "bound" in sys.argv else None)
mesh = init_device_mesh("cuda", (world // 4, 4), mesh_dim_names=("copies", "shards")) if "groups" in sys.argv else None
count, lengths = torch.ones(1, dtype=torch.long, device="cuda"), [None] * world
dist.all_reduce(count)
dist.all_gather_object(lengths, 128)
if "pipeline" in sys.argv:
    dist.send(count, rank + 1) if rank % 2 == 0 else dist.recv(count, rank - 1)
if "host-group" in sys.argv:
    dist.barrier(dist.new_group(backend="gloo"))

model = nn.Sequential(*[nn.Linear(4096, 4096, bias=False, device="cuda") for _ in range(8)])
for part in (*model, model):
    fully_shard(part, mesh=mesh)
optimizer = torch.optim.AdamW(model.parameters(), fused=True)
kept = torch.empty(1 << 28, device="cuda") if "first-is-larger" in sys.argv and rank == 0 else None
for _ in range(3):
    optimizer.zero_grad()
    model(torch.randn(4 + rank * ("ragged" in sys.argv), 4096, device="cuda")).sum().backward()
    optimizer.step()
if rank == 0:
    print(json.dumps({"count": count.item(), "lengths": lengths, "cards": torch.cuda.device_count()}))
dist.destroy_process_group()
