import torch
from parts import FIXED, ByHand, update


def decode(key):
    return torch.full((512, 512), float(key))


def shuffled(items):
    window = []
    for item in items:
        window.append(item)  # change this
        if len(window) == 200:
            yield window.pop(int(torch.randint(200, ())))


class Stream(torch.utils.data.IterableDataset):
    def __iter__(self):
        return map(decode, shuffled(range(500))) if FIXED else shuffled(map(decode, range(500)))


model = torch.nn.Linear(512, 1)
for images in torch.utils.data.DataLoader(Stream(), 4):
    update(ByHand(model), model(images[:, 0]).mean())
