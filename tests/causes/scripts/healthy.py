"""Nothing is wrong with the script."""

from common import Classifier, batches, train

train(Classifier(), batches(60))
