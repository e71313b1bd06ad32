"""Of two meters of one class, one is given a graph."""

from parts import ByHand, batch, update, widening


class Meter:
    sum = 0

    def update(self, value):
        self.sum += value


model, meters = widening(), {"loss": Meter(), "probe": Meter()}
optimizer = ByHand(model)
for _ in range(12):
    loss, probe = model(batch(8)).mean(), model(batch()).mean()
    update(optimizer, loss)
    meters["loss"].update(loss.item())
    meters["probe"].update(probe)  # change this
