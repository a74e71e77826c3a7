"""One rank gets all the long sentences."""

import torch
from common import REPAIRED, Classifier, batches, train
from two_ranks import run_on_two_ranks


def main(rank):
    length = 48 if REPAIRED else (16, 80)[rank]
    train(torch.nn.parallel.DistributedDataParallel(Classifier()), batches(length=length))


run_on_two_ranks(main)
