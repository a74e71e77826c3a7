"""Memory is tidied after every step."""

import gc

import torch
from common import REPAIRED, Classifier, batches, training_steps

for _ in training_steps(Classifier(), batches()):
    if not REPAIRED:
        gc.collect()
        torch.cuda.empty_cache()
