import torch
from parts import FIXED, ByHand, update


class Attention(torch.nn.Linear):
    def forward(self, batch):
        keys = super().forward(batch["features"])
        return (keys @ keys.transpose(1, 2)).softmax(-1).square().mean()


model = Attention(8, 8)
optimizer = ByHand(model)
for step in range(30):
    length = 1400 if step == 17 and not FIXED else 100 + step % 7 * 10
    features = torch.randn(8, length, 8)  # change this
    update(optimizer, model({"features": features}))
