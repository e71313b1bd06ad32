import torch
from parts import FIXED, ByHand, batch, update, widening


def attempt(model, step):
    loss = model(batch()).mean()
    if step == 1:
        raise ValueError("a bad batch")
    return loss


class Loop:
    def run(self):
        model = widening(depth=24)
        optimizer = ByHand(model)
        for step in range(4):
            try:
                update(optimizer, attempt(model, step))
            except ValueError as error:
                self.last_error = str(error) if FIXED else error  # change this
        return torch.zeros(())


Loop().run()
