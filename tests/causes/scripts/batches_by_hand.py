"""A loop with no DataLoader reads each batch from slow storage."""

import time
from concurrent.futures import ThreadPoolExecutor

import torch
from common import BATCH_SIZE, REPAIRED, STEPS, Classifier, sentence, train


def get_batch(_number):
    time.sleep(0.025)
    return torch.utils.data.default_collate([sentence() for _ in range(BATCH_SIZE)])


with ThreadPoolExecutor(1) as reader:
    train(Classifier(), (reader.map if REPAIRED else map)(get_batch, range(STEPS)))
