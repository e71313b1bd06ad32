"""A memory bank of outputs in a plain list, with its bound only in the code."""

from parts import ByHand, batch, update, widening

model = widening(width=8, depth=0, out=1024)
optimizer = ByHand(model)
bank = []
for _ in range(60):
    output = model(batch())
    update(optimizer, output.mean())
    bank.append(output.detach())
    if len(bank) > 24:
        bank.pop(0)
