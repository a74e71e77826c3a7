"""Faults on other models and loops than those that the savings were fitted to. Never tune a rule on these.

Arguments: the fault, and --repaired.
"""

import io
import sys
import time

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint_sequential

FAULT = None if "--repaired" in sys.argv else sys.argv[1]
STEPS, BATCH_SIZE = 40, 24


class Images(torch.utils.data.Dataset):
    def __len__(self):
        return STEPS * BATCH_SIZE

    def __getitem__(self, index):
        time.sleep(0.0015 * (sys.argv[1] == "network_reads"))
        return torch.rand(3, 32, 32), index % 10


def convolution(inputs, outputs):
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, padding=1), nn.GroupNorm(4, outputs), nn.SiLU())


torch.manual_seed(0)
torch.autograd.set_detect_anomaly(FAULT == "anomaly_detection")
if FAULT == "threads":
    torch.set_num_threads(6 * torch.get_num_threads())
head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, 10)
model = nn.Sequential(convolution(3, 32), *(convolution(32, 32) for _ in range(4)), *head)
model.to(torch.float64 if FAULT == "float64" else torch.float32)
optimizer = torch.optim.RMSprop(model.parameters())
workers = 2 * (sys.argv[1] == "network_reads" and not FAULT)
for step, (images, labels) in enumerate(torch.utils.data.DataLoader(Images(), BATCH_SIZE, num_workers=workers), 1):
    images = images.to(model[-1].weight.dtype)
    logits = checkpoint_sequential(model, 4, images, use_reentrant=False) if FAULT == "checkpointing" else model(images)
    nn.functional.cross_entropy(logits, labels).backward()
    optimizer.step()
    optimizer.zero_grad()
    if step % (2 if FAULT == "validation" else 20) == 0:
        model.eval()
        with torch.no_grad():
            for _ in range(4):
                model(images)
        model.train()
    if FAULT == "snapshots" and step % 2 == 0:
        torch.save([torch.zeros(1 << 20) for _ in range(10)], io.BytesIO())
    if FAULT == "histograms":
        histograms = [sorted(parameter.flatten().tolist()) for parameter in model.parameters() for _ in range(3)]
