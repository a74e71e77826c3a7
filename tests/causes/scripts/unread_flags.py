"""Run with --batch-size 64, which the parser spells with an underscore."""

import argparse

from common import REPAIRED, Classifier, batches, train

parser = argparse.ArgumentParser()
parser.add_argument("--repaired", action="store_true")
parser.add_argument("--batch-size" if REPAIRED else "--batch_size", type=int, default=16)
options, _ = parser.parse_known_args()
train(Classifier(), batches(24, options.batch_size))
