import sys
import time

import torch
from parts import FIXED, ByHand, update
from torch.utils.data import DataLoader


class Images:
    def __len__(self):
        return 16 * 28

    def __getitem__(self, index):
        return torch.ones(4, 256, 256)


if __name__ == "__main__":
    method = sys.argv[1] if sys.argv[1:] and not FIXED else "fork"
    options = {"num_workers": 2, "prefetch_factor": 2 if FIXED else 12, "multiprocessing_context": method}
    images = DataLoader(Images(), 16, **options)  # change this
    model = torch.nn.Linear(256, 1)
    optimizer = ByHand(model)
    for step, x in enumerate(images):
        update(optimizer, model(x[0, 0]).mean())
        time.sleep(2 if step == 1 else 0)
