"""Small jobs that are too large for a T4, each in its own way. The first argument names one."""

import sys

import torch
from torch import nn


def weights():
    return nn.Sequential(*[nn.Linear(4096, 4096, bias=False) for _ in range(8)]).cuda()


def sequence_first():
    model = nn.Sequential(*[nn.TransformerEncoderLayer(512, 8) for _ in range(8)]).cuda()
    model(torch.randn(350, int(sys.argv[2]), 512, device="cuda")).sum().backward()


def square_feature_map():
    with torch.no_grad():
        nn.Conv2d(3, 64, 3).cuda()(torch.randn(2000, 3, 224, 224, device="cuda")).relu()


def micro_batches():
    model = nn.Sequential(nn.Linear(8, 1024), *[nn.Tanh() for _ in range(4)], nn.Linear(1024, 4)).cuda()
    sum(model(torch.randn(1 << 16, 8, device="cuda")).mean() for _ in range(16)).backward()


def one_huge_image():
    with torch.device("cuda"), torch.no_grad(), torch.autocast("cuda"):
        nn.Sequential(*[nn.Conv2d(8, 8, 1) for _ in range(3)])(torch.ones(1, 8, 16384, 16384))


def state_and_batch():
    with torch.device("cuda"):
        model = nn.Sequential(*[nn.Sequential(nn.Linear(4096, 4096), nn.GELU()) for _ in range(52)])
        optimizer = torch.optim.AdamW(model.parameters(), fused="fused" in sys.argv or None)
        for _ in range(3):
            model(torch.randn(4, 900, 4096)).mean().backward()
            optimizer.step()
            optimizer.zero_grad()


def waste_and_need():
    with torch.device("cuda"):
        model, rows = nn.Linear(1024, 1024), []
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        for _ in range(8):
            rows.append(torch.ones(1 << 18, 1024)[0])
            model(torch.ones(8, 1024)).sum().backward()
            optimizer.step()
        torch.empty(int(sys.argv[2]) << 30, dtype=torch.uint8)


globals()[sys.argv[1]]()
