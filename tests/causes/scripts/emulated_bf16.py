"""bf16 on a CPU that has no instructions for it."""

import torch
from common import REPAIRED, Classifier, batches, train

with torch.autocast("cpu", dtype=torch.bfloat16, enabled=not REPAIRED, cache_enabled=False):
    train(Classifier(layers=1), batches(24, size=8))
