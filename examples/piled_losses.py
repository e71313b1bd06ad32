"""A small training job with one fault. Run it with `whyoom run examples/piled_losses.py`."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)


def batches(count, size):
    for _ in range(count):
        yield torch.randn(size, 3, 96, 96), torch.randint(10, (size,))


def validate(model):
    model.eval()
    losses = []
    for images, labels in batches(12, 16):
        losses.append(F.cross_entropy(model(images), labels))
    return torch.stack(losses).mean().item()


def main():
    model = nn.Sequential(
        *(nn.Conv2d(3, 16, 3, padding=1), nn.GELU(), nn.Conv2d(16, 16, 3, padding=1), nn.GELU()),
        *(nn.Conv2d(16, 16, 1), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, 10)),
    )
    optimizer = torch.optim.AdamW(model.parameters())
    for images, labels in batches(10, 16):
        loss = F.cross_entropy(model(images), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    print(f"train loss {loss.item():.3f}, validation loss {validate(model):.3f}")


if __name__ == "__main__":
    main()
