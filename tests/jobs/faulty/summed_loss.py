import torch
from parts import FIXED, ByHand, update

model = torch.nn.Linear(4, 4)
optimizer = ByHand(model)
total = 0
for _ in range(700):
    x = model(torch.randn(2, 4))
    for _ in range(200):
        x = x + 1
    loss = x.mean()
    update(optimizer, loss)
    total += loss.item() if FIXED else loss  # change this
