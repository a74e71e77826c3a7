"""A compiled model meets a new length every few steps."""

import torch
from common import BATCH_SIZE, LENGTH, REPAIRED, STEPS, Classifier, sentence, train

lengths = [LENGTH - step // 6 for step in range(STEPS)]
rows = [sentence(length, LENGTH if REPAIRED else length) for length in lengths for _ in range(BATCH_SIZE)]
train(torch.compile(Classifier(), backend="aot_eager", dynamic=False), torch.utils.data.DataLoader(rows, BATCH_SIZE))
