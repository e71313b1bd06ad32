import torch
from parts import FIXED, batch

model = torch.nn.Linear(8, 8000)
embeddings = []
with torch.no_grad():
    for _ in range(7000):
        output = model(batch(1))
        embeddings.append(output.argmax().item() if FIXED else output)  # change this
