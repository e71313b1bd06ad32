"""Leaks in code that Lightning calls. The first argument names one."""

import sys

import lightning
import torch
from torch import nn
from torch.utils.data import DataLoader
from torchmetrics import CatMetric, MetricCollection

KIND = sys.argv[1]


def collecting():
    return CatMetric(nan_strategy="disable")


class Segmenter(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer, self.scores = nn.Conv2d(1, 16, 1), collecting()
        self.metrics = MetricCollection({"scores": collecting()})
        self.by_stage = nn.ModuleDict({"fit": collecting()})

    def training_step(self, batch, index):
        maps = self.layer(batch)
        loss = maps.mean()
        self.log("loss", loss, on_epoch=True, enable_graph=True)
        if KIND == "metric":
            self.scores.update(maps.detach())  # metric
        if KIND == "collection":
            self.metrics.update(maps.detach())  # collection
        if KIND == "by_stage":
            self.by_stage["fit"](maps.detach())  # by_stage
        return {"loss": loss, "maps": maps.detach()}

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.01)


class Gallery(lightning.Callback):
    def __init__(self):
        self.pictures = []

    def on_train_batch_end(self, trainer, module, outputs, batch, index):
        if KIND == "callback":
            self.pictures.append(outputs["maps"])  # callback
        if KIND == "table":
            trainer.callback_metrics[f"maps {index}"] = outputs["maps"]  # table


quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
trainer = lightning.Trainer(max_epochs=1, callbacks=[Gallery()], **quiet)
trainer.fit(Segmenter(), DataLoader(torch.rand(48, 1, 256, 256), 2))
