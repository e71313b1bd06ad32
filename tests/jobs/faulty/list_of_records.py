import torch
from parts import FIXED, ByHand, update
from torch.utils.data import DataLoader, Subset


class Captions:
    def __init__(self, count):
        if FIXED:
            self.records = torch.zeros(count, 4)
        else:
            self.records = [{"id": str(index), "text": f"{index:0300}"} for index in range(count)]  # change this

    def __getitem__(self, index):
        record = self.records[index]
        return float(len(record if FIXED else record["text"] + record["id"]))


count = 150_000
data = Subset(Captions(count), range(count))
loader = DataLoader(data, 4096, shuffle=True, num_workers=3, multiprocessing_context="fork", persistent_workers=True)
model = torch.nn.Linear(1, 1)
optimizer = ByHand(model)
for _ in range(2):
    for lengths in loader:
        update(optimizer, model(lengths.float()[:, None]).mean())
