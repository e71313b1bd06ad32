from parts import FIXED, ByHand, batch, update, widening


class Meter:
    def __init__(self):
        self.history = {"train": [], "probe": []}

    def log(self, name, value):
        if FIXED:
            self.history[name].append(value.item())
        else:
            self.history[name].append(value)  # change this


class Trainer:
    def __init__(self):
        self.model = widening()
        self.optimizer = ByHand(self.model)
        self.meter = Meter()

    def fit(self):
        for _ in range(14):
            update(self.optimizer, self.model(batch()).square().mean())
            self.meter.log("probe", self.model(batch()).abs().mean())


trainer = Trainer()
trainer.fit()
