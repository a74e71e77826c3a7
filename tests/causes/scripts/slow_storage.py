"""Each sample waits on storage in the training process."""

import time

import torch
from common import BATCH_SIZE, REPAIRED, STEPS, Classifier, sentence, train


class RemoteSentences(torch.utils.data.Dataset):
    def __len__(self):
        return STEPS * BATCH_SIZE

    def __getitem__(self, index):
        time.sleep(0.002)
        return sentence()


train(Classifier(), torch.utils.data.DataLoader(RemoteSentences(), BATCH_SIZE, num_workers=3 if REPAIRED else 0))
