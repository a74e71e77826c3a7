"""Nearly every batch has a new length, on one XLA device of eight. Needs torch-xla."""

import torch
import torch_xla
from common import LENGTH, REPAIRED, Classifier, sentence

device = torch_xla.device()
model = Classifier(layers=1).to(device)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
lengths = torch.randint(LENGTH * 3, LENGTH * 4 + 1, (24,)).tolist()
rows = [sentence(length, LENGTH * 4 if REPAIRED else length) for length in lengths for _ in range(8)]
for batch in torch.utils.data.DataLoader(rows, batch_size=8):
    model(**{name: tensor.to(device) for name, tensor in batch.items()}).backward()
    optimizer.step()
    optimizer.zero_grad()
    torch_xla.sync()
