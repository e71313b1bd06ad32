from parts import ByHand, batch, update, widening

model = widening(depth=4)
optimizer = ByHand(model)
for step in range(14):
    update(optimizer, model(batch(int(128 * 1.4**step))).mean())
