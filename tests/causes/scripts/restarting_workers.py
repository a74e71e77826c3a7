"""The loader's worker is started again for every short epoch, and is slow to open the data."""

import time

import torch
from common import BATCH_SIZE, REPAIRED, STEPS, Classifier, sentence, train

EPOCHS = 4


def open_data(_):
    time.sleep(0.3)


data = [sentence() for _ in range(STEPS // EPOCHS * BATCH_SIZE)]
loader = torch.utils.data.DataLoader(
    data, BATCH_SIZE, num_workers=1, worker_init_fn=open_data, persistent_workers=REPAIRED
)
train(Classifier(), (batch for _ in range(EPOCHS) for batch in loader))
