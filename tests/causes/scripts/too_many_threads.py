"""The thread pool is sized for a far larger machine."""

import os

import torch
from common import REPAIRED, Classifier, batches, train

cores = len(os.sched_getaffinity(0))
torch.set_num_threads(cores if REPAIRED else 16 * cores)
train(Classifier(), batches())
