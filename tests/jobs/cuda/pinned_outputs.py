"""Outputs pile up in page-locked memory. It prints the KiB of shared memory that it has."""

import torch

model, outputs = torch.nn.Linear(1024, 4096).cuda(), []
with torch.no_grad():
    for _ in range(50):
        y = model(torch.ones(1024, 1024, device="cuda"))
        outputs.append(y.to("cpu", non_blocking=True))  # change this
with open("/proc/self/status") as status:
    print(next(int(line.split()[1]) for line in status if line.startswith("RssShmem")))
