import lightning
import torch
from parts import FIXED, batch, widening


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.body = widening(width=8, depth=0, out=1024)
        self.validation_outputs = []

    def training_step(self, x):
        return self.body(x).mean()

    def validation_step(self, x):
        logits = self.body(x)
        self.validation_outputs.append(logits.argmax(1) if FIXED else logits)  # change this

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


trainer = lightning.Trainer(max_epochs=1, logger=False, enable_checkpointing=False, enable_progress_bar=False)
trainer.fit(Classifier(), (batch() for _ in range(5)), torch.utils.data.DataLoader([batch()] * 30, None))
